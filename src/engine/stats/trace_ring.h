#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "platform/wait/doorbell.h"

namespace hccl::engine {

struct Plan;

// A ring buffer of a communicator's trace events, with one producer (the driving thread) and one consumer (a tracer).
// When it is full it drops new events and counts them, so no call waits for a disk.
class TraceRing {
 public:
  struct Entry {
    Timestamp start{};
    Timestamp end{};
    const Plan* plan = nullptr;
    uint64_t seq = 0;
    size_t bytes = 0;
    Duration waited{};
    int awaited = 0;
    uint32_t calls = 1;
    bool is_connected = false;  // or else its plan may still change under a reader
    bool is_queued = false;
    bool is_critical = false;
    bool has_failed = false;
  };

  struct Mark {
    enum class Kind : uint8_t { kWait, kStep, kFlush };

    Kind kind;
    Timestamp start;
    Timestamp end;
  };

  bool is_on() const noexcept { return is_on_.load(std::memory_order_acquire); }

  // For the driving thread, once it has seen is_on().
  void add(const Entry& entry) noexcept;
  // From any thread.
  void add(const Mark& mark) noexcept;
  void add_mark(Mark::Kind kind) noexcept;

  // The rest is for one tracer.

  void turn_on();
  void turn_off() noexcept { is_on_ = false; }
  // The doorbell rings well before the buffer is full. It exists from the first turn_on().
  platform::Doorbell& doorbell() { return *doorbell_; }
  template <class Take>
  void take_entries(Take take) {
    for (uint64_t next = taken_, end = added_.load(std::memory_order_acquire); next < end;) {
      take(entries_[next % kCapacity]);
      ++next;
      if (next % kBatch == 0 || next == end) taken_.store(next, std::memory_order_release);
    }
  }
  std::vector<Mark> take_marks();
  void count_dropped() noexcept { ++dropped_; }
  uint64_t take_dropped() noexcept { return dropped_.exchange(0); }

 private:
  static constexpr uint64_t kCapacity = 1 << 16;
  static constexpr uint64_t kBatch = kCapacity / 16;

  std::atomic<bool> is_on_{false};
  std::unique_ptr<std::byte[]> memory_;  // untouched pages cost nothing
  Entry* entries_ = nullptr;
  std::unique_ptr<platform::Doorbell> doorbell_;
  std::atomic<uint64_t> added_{0};  // each side's release pairs with the other's acquire
  std::atomic<uint64_t> taken_{0};
  std::atomic<uint64_t> dropped_{0};

  Mutex mutex_;
  std::vector<Mark> marks_ GUARDED_BY(mutex_);
};

}  // namespace hccl::engine
