#include "tcp/replay_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cassert>
#include <cstring>

namespace hccl::tcp {

void ReplayBuffer::append_zero_copy(std::span<const std::byte> bytes) noexcept {
  if (bytes.empty()) return;
  assert(bytes.size() <= free_bytes());
  auto& newest = uncopied_[(next_uncopied_ - 1) % uncopied_.size()];
  if (next_uncopied_ > oldest_uncopied_ && newest.data() + newest.size() == bytes.data()) {
    newest = {newest.data(), newest.size() + bytes.size()};
  } else {
    if (next_uncopied_ - oldest_uncopied_ == uncopied_.size()) copy_up_to(end_);
    uncopied_[next_uncopied_ % uncopied_.size()] = bytes;
    ++next_uncopied_;
  }
  end_ += bytes.size();
}

std::span<const std::byte> ReplayBuffer::take_uncopied(size_t max_bytes) noexcept {
  assert(oldest_uncopied_ < next_uncopied_);
  auto& oldest = uncopied_[oldest_uncopied_ % uncopied_.size()];
  const std::span<const std::byte> taken = oldest.first(std::min(max_bytes, oldest.size()));
  oldest = oldest.subspan(taken.size());
  if (oldest.empty()) ++oldest_uncopied_;
  copied_ += taken.size();
  return taken;
}

void ReplayBuffer::forget_before(uint64_t position) noexcept {
  assert(position <= end_);
  if (position <= begin_) return;
  first_ = position < copied_ ? first_ + (position - begin_) : 0;
  begin_ = position;
  while (copied_ < position) take_uncopied(position - copied_);
}

void ReplayBuffer::copy_up_to(uint64_t position) noexcept {
  assert(position <= end_);
  // Starting over at the front keeps the copies in few pages, and in the cache.
  const size_t held = copied_ - begin_;
  if (first_ > std::min(4 * held, capacity_)) {
    std::memmove(memory_.data(), memory_.data() + first_, held);
    first_ = 0;
  }
  assert(first_ + (end_ - begin_) <= memory_.size());
  while (copied_ < position) {
    std::byte* const target = memory_.data() + first_ + (copied_ - begin_);
    const std::span<const std::byte> chunk = take_uncopied(position - copied_);
    std::memcpy(target, chunk.data(), chunk.size());
  }
  high_water_ = std::max<size_t>(high_water_, first_ + (copied_ - begin_));
}

void ReplayBuffer::trim() noexcept {
  const size_t kept = round_up(std::max<size_t>(high_water_, first_ + (copied_ - begin_)), page_size());
  if (touched_ > kept) madvise(memory_.data() + kept, touched_ - kept, MADV_DONTNEED);
  touched_ = kept;
  high_water_ = 0;
}

}  // namespace hccl::tcp
