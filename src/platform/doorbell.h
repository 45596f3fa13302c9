#pragma once

#include <atomic>
#include <span>

#include "base/clock.h"
#include "base/fd.h"

namespace hccl {

// Wakes a sleeping thread, from any thread or process that holds its descriptor.
class Doorbell {
 public:
  Doorbell();

  const Fd& descriptor() const { return event_; }
  void ring() const noexcept { ring(event_); }
  static void ring(const Fd& descriptor) noexcept;
  void silence() const noexcept;

  // Peers ring only while `counter` is odd, which spares them a system call the rest of the time.
  void announce_naps_at(std::atomic<uint32_t>& counter) { naps_ = &counter; }
  void set_armed(bool armed) noexcept;

  // Until one of them rings, which gives true, or a signal arrives or the time is up.
  static bool sleep(std::span<Doorbell* const> doorbells, Duration longest);

 private:
  Fd event_;
  std::atomic<uint32_t>* naps_ = nullptr;
};

}  // namespace hccl
