#include "shm/layout.h"

#include <algorithm>
#include <bit>

namespace hccl::shm {

Layout::Layout(int ranks, int slots, size_t target_bytes, Protocols protocols) : ranks_(ranks), protocols_(protocols) {
  const size_t kLongestSlot = getenv("X_SLOT") ? atoi(getenv("X_SLOT")) : 64 << 10;  // a few of them stay in a core's own cache
  const auto pools = static_cast<size_t>(ranks);  // one for each peer, and one to fan out
  const size_t least_slots = static_cast<size_t>(slots) + 1;  // a message that does not fit before the end skips it
  const size_t shortest_slot = std::max(kAlignment, std::bit_ceil(pools * sizeof(uint64_t)));  // an element of each rank
  slot_bytes_ = std::max(shortest_slot, std::min(kLongestSlot, std::bit_floor(target_bytes / pools / least_slots)));
  pool_bytes_ = slot_bytes_ * std::clamp<size_t>(target_bytes / pools / slot_bytes_, least_slots, getenv("X_POOL") ? atoi(getenv("X_POOL")) : 8);
}

size_t Layout::max_message_bytes() const {
  if (protocols_.simple) return slot_bytes_;
  return protocols_.ll128 ? kLongestInline : kHeadPayload;
}

}  // namespace hccl::shm
