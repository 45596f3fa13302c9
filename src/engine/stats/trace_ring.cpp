#include "engine/stats/trace_ring.h"

namespace hccl::engine {

void TraceRing::turn_on() {
  if (!doorbell_) {
    memory_ = std::make_unique_for_overwrite<std::byte[]>(kCapacity * sizeof(Entry));
    entries_ = reinterpret_cast<Entry*>(memory_.get());
    doorbell_ = std::make_unique<platform::Doorbell>();
  }
  is_on_ = true;
}

void TraceRing::add(const Entry& entry) noexcept {
  const uint64_t position = added_.load(std::memory_order_relaxed);
  if (position - taken_.load(std::memory_order_acquire) == kCapacity) {
    ++dropped_;
    return;
  }
  std::construct_at(&entries_[position % kCapacity], entry);
  added_.store(position + 1, std::memory_order_release);
  if (position % kBatch == kBatch - 1) doorbell_->ring();
}

void TraceRing::add(const Mark& mark) noexcept {
  if (!is_on()) return;
  const LockGuard lock(mutex_);
  try {
    if (marks_.size() < kCapacity) {
      marks_.push_back(mark);
    } else {
      ++dropped_;
    }
  } catch (const std::bad_alloc&) {
    ++dropped_;
  }
}

void TraceRing::add_mark(Mark::Kind kind) noexcept {
  const Timestamp now = SteadyClock::now();
  add({kind, now, now});
}

std::vector<TraceRing::Mark> TraceRing::take_marks() {
  const LockGuard lock(mutex_);
  return std::exchange(marks_, {});
}

}  // namespace hccl::engine
