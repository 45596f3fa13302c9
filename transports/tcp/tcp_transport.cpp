#include "tcp/tcp_transport.h"

#include <algorithm>
#include <thread>

namespace hccl::tcp {

TcpTransport::TcpTransport(size_t longest_message, Doorbell& doorbell) : longest_message_(longest_message) {
  doorbell.add_watch(*this);
}

TcpTransport::~TcpTransport() {
  constexpr Duration kPatience = std::chrono::milliseconds(300);
  size_t least = SIZE_MAX;
  for (Time deadline = Time::max(); Clock::now() < deadline;
       std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    size_t backlog = 0;
    for (const auto& [key, link] : links_) {
      for (const Rail& rail : link.rails) backlog += rail.backlog();
    }
    if (backlog == 0 || has_failed_) break;
    if (backlog < least) deadline = Clock::now() + kPatience;
    least = std::min(least, backlog);
  }
}

void TcpTransport::attach(int peer, Lane lane, std::vector<Rail>&& rails) {
  const std::lock_guard lock(mutex_);
  links_.try_emplace({peer, lane}, peer, std::move(rails), longest_message_);
}

TcpTransport::Link& TcpTransport::link(int peer, Lane lane) {
  const std::lock_guard lock(mutex_);
  return links_.at({peer, lane});
}

bool TcpTransport::is_quiet() noexcept {
  const std::lock_guard lock(mutex_);
  bool all_are = true;
  for (auto& [key, link] : links_) {
    for (Rail& rail : link.rails) all_are &= rail.is_quiet();
  }
  return all_are;
}

void TcpTransport::withdraw_loans() noexcept {
  const std::lock_guard lock(mutex_);
  has_failed_ = true;
  for (auto& [key, link] : links_) link.outlet.close();
}

bool TcpTransport::may_still_deliver(int peer, Lane lane) noexcept {
  return !std::ranges::all_of(link(peer, lane).rails, &Rail::has_hung_up);
}

std::optional<Transport::Breakage> TcpTransport::find_breakage() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, link] : links_) {
    for (const Rail* rail : {link.inlet.ended_rail(), link.outlet.ended_rail()}) {
      if (rail) return Breakage{key.first, rail->why_it_ended()};
    }
  }
  return std::nullopt;
}

void TcpTransport::add_events(std::pmr::vector<pollfd>& events) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, link] : links_) {
    link.inlet.add_events(events);
    link.outlet.add_events(events);
  }
}

}  // namespace hccl::tcp
