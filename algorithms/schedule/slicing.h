#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstddef>

#include "algorithms/schedule/schedule.h"

namespace hccl::algo {

// How a call is cut into pieces and slices. All ranks must cut alike, so this uses only facts that they share.
class Slicing {
 public:
  Slicing(const Schedule& schedule, Collective collective, DataType type, size_t max_message_bytes)
      : pieces_(is_cut_freely(collective) ? static_cast<size_t>(schedule.pieces) : 1),
        line_(kCacheLine / info(type).size) {
    assert(schedule.bundle > 0 && std::has_single_bit(line_));
    // Where data flows one way, the receiver idles during the first slice and the sender during the last.
    const size_t max_one_way_bytes = std::max<size_t>(64 << 10, max_message_bytes / 2);
    const bool is_one_way = info(collective).has_root || is_point_to_point(collective);
    const size_t bytes = is_one_way ? std::min(max_message_bytes, max_one_way_bytes) : max_message_bytes;
    const size_t widest = width_of(ValueKind::kPartial, collective, type);
    slice_length_ = std::bit_floor(std::max<size_t>(1, bytes / widest / static_cast<size_t>(schedule.bundle)));
  }

  // The length of each piece but the last, in whole cache lines so that two ranks write no line together.
  size_t piece_length(size_t count) const {
    return pieces_ == 1 ? count : ((count + pieces_ - 1) / pieces_ + line_ - 1) & ~(line_ - 1);
  }

  size_t slice_length() const { return slice_length_; }
  // At least one.
  size_t slices_in(size_t length) const {
    return std::max<size_t>(1, (length + slice_length_ - 1) >> std::countr_zero(slice_length_));
  }

 private:
  size_t pieces_;
  size_t line_;
  size_t slice_length_ = 0;
};

}  // namespace hccl::algo
