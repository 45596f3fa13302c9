#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "algorithms/schedule.h"

namespace hccl {

// How a call is cut into pieces and slices. All ranks must cut alike, so this uses only facts that they share.
class Slicing {
 public:
  Slicing(const Schedule& schedule, Collective collective, DataType type, size_t max_message_bytes, bool crowded)
      : pieces_(is_cut_freely(collective) ? static_cast<size_t>(schedule.pieces) : 1), line_(kCacheLine / info(type).size) {
    const size_t widest = info(collective).reduces ? info(type).partial_size : info(type).size;
    longest_ = std::bit_floor(std::max<size_t>(1, max_message_bytes / widest / static_cast<size_t>(schedule.bundle)));
    // Short slices let a receiver start early, which gains nothing if it has no CPU. AlltoAllV shares no size.
    const bool is_fixed = crowded || collective == Collective::kAllToAllV;
    shortest_ = is_fixed ? longest_ : std::min(longest_, kShortestSliceBytes / info(type).size);
  }

  // The length of each piece but the last, in whole cache lines so that two ranks write no line together.
  size_t piece_length(size_t count) const {
    return pieces_ == 1 ? count : ((count + pieces_ - 1) / pieces_ + line_ - 1) & ~(line_ - 1);
  }

  // A power of two.
  size_t slice_length(size_t longest_piece) const {
    if (longest_piece <= shortest_) return shortest_;
    return std::clamp(std::bit_floor(longest_piece / kSlicesWanted), shortest_, longest_);
  }

  size_t shortest_slice() const { return shortest_; }
  size_t longest_slice() const { return longest_; }

 private:
  static inline const size_t kShortestSliceBytes = getenv("X_SHORT") ? atoi(getenv("X_SHORT")) : 64 << 10;
  static inline const size_t kSlicesWanted = getenv("X_WANT") ? atoi(getenv("X_WANT")) : 8;

  size_t pieces_;
  size_t line_;
  size_t longest_ = 0;
  size_t shortest_ = 0;
};

}  // namespace hccl
