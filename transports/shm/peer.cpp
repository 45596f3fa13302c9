#include "shm/peer.h"

namespace hccl::shm {

Peer::Peer(int rank, Handles handles, size_t segment_bytes)
    : rank_(rank),
      segment_(Segment::open(handles.segment, segment_bytes)),
      header_(segment_.header()),
      heap_(handles.heap, 0, page_size(), Mapping::Owner::kPeer),
      doorbell_(std::move(handles.doorbell)),
      process_(handles.process) {}

const std::byte* Peer::view_heap(size_t offset, size_t bytes) noexcept {
  constexpr size_t kGrowth = 256 << 20;
  if (offset + bytes > heap_.size() && !heap_.grow(round_up(offset + bytes, kGrowth))) return nullptr;
  return heap_.data() + offset;
}

}  // namespace hccl::shm
