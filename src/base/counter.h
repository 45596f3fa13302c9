#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

namespace hccl {

// One thread at a time adds to it and any may read it, so adding is a plain load and store.
class Counter {
 public:
  Counter() = default;
  Counter(const Counter& other) noexcept : value_(other.value()) {}
  Counter& operator=(const Counter&) = delete;

  void add(uint64_t amount) noexcept { value_.store(value() + amount, std::memory_order_relaxed); }
  void add(Duration time) noexcept { add(static_cast<uint64_t>(std::chrono::nanoseconds(time).count())); }
  uint64_t value() const noexcept { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_{0};
};

}  // namespace hccl
