#include "shm/peer.h"

#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/log.h"
#include "base/process.h"

namespace hccl::shm {
namespace {

void log_refusal_once(int rank, const char* reason) {
  struct Logged {
    std::atomic<bool> done{false};
  };
  if (log_enabled(LogLevel::kInfo) && !process_local<Logged>().done.exchange(true)) {
    log(LogLevel::kInfo, "cross-memory attach to rank {} failed ({}); copying through shared memory", rank, reason);
  }
}

void* remote_address(uint64_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

}  // namespace

Peer::Peer(int rank, Handles handles, size_t segment_bytes)
    : rank_(rank),
      segment_(Segment::open(handles.segment, segment_bytes)),
      header_(segment_.header()),
      heap_(handles.heap, 0, page_size(), Mapping::Access::kRead),
      doorbell_(std::move(handles.doorbell)),
      process_(handles.process) {}

const std::byte* Peer::view_heap(size_t offset, size_t bytes) noexcept {
  constexpr size_t kGrowth = 256 << 20;
  if (offset + bytes > heap_.size() && !heap_.grow(round_up(offset + bytes, kGrowth))) return nullptr;
  return heap_.data() + offset;
}

bool Peer::read_private(uint64_t address, std::span<std::byte> into) const noexcept {
  uint64_t nonce = 0;
  const std::array here{iovec{into.data(), into.size()}, iovec{&nonce, sizeof nonce}};
  const std::array there{iovec{remote_address(address), into.size()}, iovec{remote_address(header_.nonce_address), sizeof nonce}};
  const ssize_t bytes = process_vm_readv(process_, here.data(), here.size(), there.data(), there.size(), 0);
  if (bytes == static_cast<ssize_t>(into.size() + sizeof nonce) && nonce == header_.nonce) return true;
  log_refusal_once(rank_, bytes < 0 ? strerrordesc_np(errno) : "its memory has changed");
  return false;
}

}  // namespace hccl::shm
