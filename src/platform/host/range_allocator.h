#pragma once

#include <cstddef>
#include <map>
#include <set>

namespace hccl::platform {

// Hands out ranges of a file that can grow without end: best fit, in logarithmic time.
class RangeAllocator {
 public:
  explicit RangeAllocator(size_t first_offset) : end_(first_offset) {}

  size_t allocate(size_t bytes, size_t alignment);
  void free(size_t offset, size_t bytes) noexcept;

 private:
  using Gaps = std::map<size_t, size_t>;

  void add_gap(size_t begin, size_t end) noexcept;
  void remove_gap(Gaps::iterator gap) noexcept;

  size_t end_;                                   // all from here on is free
  Gaps gaps_;                                    // from begin to end; no two touch
  std::set<std::pair<size_t, size_t>> by_size_;  // their sizes and begins
};

}  // namespace hccl::platform
