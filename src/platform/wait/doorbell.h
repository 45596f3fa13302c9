#pragma once

#include <poll.h>

#include <atomic>
#include <memory_resource>
#include <span>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"

namespace hccl::platform {

// An eventfd that wakes a sleeping thread, from any thread or process that holds its descriptor.
class Doorbell {
 public:
  // Something that ends a sleep without ringing, such as a socket. Called on the thread that sleeps.
  class Watch {
   public:
    virtual ~Watch() = default;
    // It is armed before the last poll for work, and disarmed after the sleep.
    virtual void set_armed(bool /*armed*/) noexcept {}
    // Adds the events for which the links that were blocked at the last poll are waiting.
    virtual void add_events(std::pmr::vector<pollfd>& events) = 0;
  };

  Doorbell();

  const Fd& descriptor() const { return event_; }
  void ring() const noexcept { ring(event_); }
  static void ring(const Fd& descriptor) noexcept;
  void drain() const noexcept;

  // Peers ring only while `counter` is odd, which spares them a system call the rest of the time.
  void set_sleep_counter(std::atomic<uint32_t>& counter) { sleep_counter_ = &counter; }
  void set_armed(bool armed) noexcept;

  // Call it before the first sleep.
  void add_watch(Watch& watch) { watches_.push_back(&watch); }

  // Sleeps until one of them rings or has an event, which gives true, or until a signal arrives or the time is up.
  static bool sleep(std::span<Doorbell* const> doorbells, Duration max_wait);

 private:
  Fd event_;
  std::atomic<uint32_t>* sleep_counter_ = nullptr;
  std::vector<Watch*> watches_;
};

}  // namespace hccl::platform
