#pragma once

#include <atomic>

#include "pcie/slot_ring.h"
#include "platform/accelerator.h"
#include "platform/link.h"

namespace hccl::pcie {

// The rings that hold one rank's messages to another, side by side.
class Rings {
 public:
  // Each holds `messages` full ones. Only collectives fan out, and there it holds as many again.
  Rings(size_t slot_bytes, size_t messages) : slot_bytes_(slot_bytes), messages_(messages) {}

  size_t slot_bytes() const { return slot_bytes_; }
  size_t capacity(Lane lane) const { return slot_bytes_ * ((lane == Lane::kCollective ? 2 : 1) * messages_ + 1); }
  size_t offset(Lane lane) const { return lane == Lane::kCollective ? 0 : capacity(Lane::kCollective); }
  size_t bytes() const { return capacity(Lane::kCollective) + capacity(Lane::kPointToPoint); }

 private:
  size_t slot_bytes_;
  size_t messages_;
};

// What a rank tells one peer on its host, in shared memory that only it and its device write.
struct Board {
  // At init, in this order. Each publishes the fields named after it.
  enum class Stage : uint32_t {
    kBlank,
    kOffered,  // has_inbox, inbox, nonce
    kWritten,  // this rank has copied its nonce to the peer's inbox, if it could
    kChecked,  // echo
  };

  struct Post {
    Label label;
    uint32_t offset;
    uint32_t bytes;
  };

  // The device writes the counters, which wrap, when its copies and reads have really ended.
  struct Traffic {
    alignas(kCacheLine) std::atomic<uint32_t> sent;
    alignas(kCacheLine) std::atomic<uint32_t> consumed;  // of the peer's messages
    alignas(kCacheLine) std::array<Post, kWindow> posts;
  };

  // Pages may be this large, and what follows is pinned apart.
  static constexpr size_t kBytes = 64 << 10;

  std::atomic<Stage> stage;
  bool has_inbox;
  Accelerator::Key inbox;  // device memory for the peer's messages
  uint64_t nonce;          // not 0
  uint64_t echo;           // what was found in the inbox: the peer's nonce if its copies really arrive
  std::array<Traffic, kDeviceLanes> lanes;
};
static_assert(sizeof(Board) <= Board::kBytes && std::atomic<uint32_t>::is_always_lock_free);

// Shared memory for one direction of a pair: a board, then rings in case the devices cannot reach each other.
inline size_t annex_bytes(const Rings& rings) { return Board::kBytes + round_up(rings.bytes(), Board::kBytes); }

}  // namespace hccl::pcie
