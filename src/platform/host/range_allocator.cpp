#include "platform/host/range_allocator.h"

#include <cassert>
#include <new>

#include "base/arithmetic.h"

namespace hccl::platform {

size_t RangeAllocator::allocate(size_t bytes, size_t alignment) {
  auto fit = by_size_.lower_bound({bytes, 0});
  if (fit != by_size_.end() && round_up(fit->second, alignment) + bytes > fit->second + fit->first) {
    fit = by_size_.lower_bound({bytes + alignment, 0});  // one that fits wherever it begins
  }
  const size_t begin = fit == by_size_.end() ? end_ : fit->second;
  const size_t offset = round_up(begin, alignment);
  if (fit == by_size_.end()) {
    end_ = offset + bytes;
  } else {
    const size_t end = begin + fit->first;
    remove_gap(gaps_.find(begin));
    add_gap(offset + bytes, end);
  }
  add_gap(begin, offset);
  return offset;
}

void RangeAllocator::free(size_t offset, size_t bytes) noexcept {
  size_t begin = offset;
  size_t end = offset + bytes;
  assert(end <= end_);
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end = after->second;
    remove_gap(after);
  }
  if (const auto next = gaps_.lower_bound(begin); next != gaps_.begin() && std::prev(next)->second == begin) {
    begin = std::prev(next)->first;
    remove_gap(std::prev(next));
  }
  if (end == end_) {
    end_ = begin;
  } else {
    add_gap(begin, end);
  }
}

void RangeAllocator::add_gap(size_t begin, size_t end) noexcept {
  assert(begin <= end);
  if (begin == end) return;
  try {
    gaps_.emplace(begin, end);
    by_size_.emplace(end - begin, begin);
  } catch (const std::bad_alloc&) {
    // Only offsets are lost, and a sparse file has enough of them.
  }
}

void RangeAllocator::remove_gap(Gaps::iterator gap) noexcept {
  by_size_.erase({gap->second - gap->first, gap->first});
  gaps_.erase(gap);
}

}  // namespace hccl::platform
