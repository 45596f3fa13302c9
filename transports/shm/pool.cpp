#include "shm/pool.h"

#include <algorithm>

namespace hccl::shm {

Pool::Pool(const Segment& own, Extent extent, bool stays_small) : extent_(extent), stays_small_(stays_small) {
  own.populate(extent);
}

void Pool::add_reader(Channel& channel) {
  if (std::ranges::count(readers_, &channel) == 0) readers_.push_back(&channel);
}

uint64_t Pool::reclaim(int& awaited) noexcept {
  tail_ = head_;
  for (Channel* reader : readers_) {
    const std::optional<uint64_t> claim = reader->oldest_claim_on(*this);
    if (claim && *claim < tail_) {
      tail_ = *claim;
      awaited = reader->peer();
    }
  }
  return tail_;
}

}  // namespace hccl::shm
