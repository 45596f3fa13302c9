#pragma once

// The replay buffer of a ResumableSocket: the sent bytes that a reconnection may have to send again. Positions count
// bytes from the start of the connection.
//
//   ... forgotten | copied into this buffer | still in the sender's memory |
//              begin()               end_of_copies()                     end()
//
// append_zero_copy() records only where the bytes are. Most are acknowledged, and dropped by forget_before(), before
// the sender needs its memory back. copy_up_to() copies the others.

#include <array>
#include <cassert>
#include <cstdint>
#include <span>

#include "base/mapping.h"

namespace hccl::tcp {

class ReplayBuffer {
 public:
  static constexpr size_t kDefaultCapacity = 16 << 20;

  explicit ReplayBuffer(size_t capacity = kDefaultCapacity) : capacity_(capacity) {}

  uint64_t begin() const { return begin_; }
  uint64_t end_of_copies() const { return copied_; }
  uint64_t end() const { return end_; }
  size_t free_bytes() const { return capacity_ - (end_ - begin_); }

  void append_zero_copy(std::span<const std::byte> bytes) noexcept;
  void forget_before(uint64_t position) noexcept;
  void copy_up_to(uint64_t position) noexcept;
  std::span<const std::byte> copies_from(uint64_t position) const {
    assert(begin_ <= position && position <= copied_);
    return {memory_.data() + first_ + (position - begin_), copied_ - position};
  }
  // Gives back the pages that no copy has needed since the last time.
  void trim() noexcept;

 private:
  // Takes up to `max_bytes` off the front of the uncopied ranges.
  std::span<const std::byte> take_uncopied(size_t max_bytes) noexcept;

  size_t capacity_;
  Mapping memory_{2 * capacity_};  // only what is touched costs anything
  size_t first_ = 0;               // where the copies start in it
  size_t high_water_ = 0;          // how far copies have gone in it since the last trim()
  size_t touched_ = 0;             // and before that
  uint64_t begin_ = 0;
  uint64_t copied_ = 0;
  uint64_t end_ = 0;
  std::array<std::span<const std::byte>, 32> uncopied_{};
  size_t oldest_uncopied_ = 0;
  size_t next_uncopied_ = 0;
};

}  // namespace hccl::tcp
