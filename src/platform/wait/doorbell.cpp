#include "platform/wait/doorbell.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/small_vector.h"

namespace hccl::platform {

Doorbell::Doorbell() : event_(Fd::open("create an eventfd", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {}

void Doorbell::ring(const Fd& descriptor) noexcept { eventfd_write(descriptor.get(), 1); }

void Doorbell::drain() const noexcept {
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

void Doorbell::set_armed(bool armed) noexcept {
  if (sleep_counter_ && (sleep_counter_->load(std::memory_order_relaxed) % 2 == 1) != armed) {
    sleep_counter_->fetch_add(1);
  }
  for (Watch* watch : watches_) watch->set_armed(armed);
}

bool Doorbell::sleep(std::span<Doorbell* const> doorbells, Duration max_wait) {
  SmallVector<pollfd> list;
  auto& events = list.items;
  for (const Doorbell* doorbell : doorbells) events.push_back({doorbell->event_.get(), POLLIN, 0});
  for (const Doorbell* doorbell : doorbells) {
    for (Watch* watch : doorbell->watches_) watch->add_events(events);
  }
  const auto seconds = std::chrono::floor<std::chrono::seconds>(max_wait);
  const timespec timeout{seconds.count(), std::chrono::nanoseconds(max_wait - seconds).count()};
  if (ppoll(events.data(), events.size(), &timeout, nullptr) <= 0) return false;
  for (size_t index = 0; index < doorbells.size(); ++index) {
    if (events[index].revents != 0) doorbells[index]->drain();
  }
  return true;
}

}  // namespace hccl::platform
