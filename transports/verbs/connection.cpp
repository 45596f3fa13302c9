#include "verbs/connection.h"

#include <algorithm>

namespace hccl::verbs {
namespace {

std::vector<double> speeds_of(const Rails& rails) {
  std::vector<double> speeds;
  for (const auto& rail : rails) speeds.push_back(rail->megabits() / 8000.0);
  return speeds;
}

}  // namespace

Connection::Connection(Ring ring, Mapping memory, Rails rails)
    : ring_(ring), memory_(std::move(memory)), rails_(std::move(rails)), weights_(speeds_of(rails_)) {}

void Connection::update_rail_weights(Time now) {
  std::array<platform::RailWeights::Sample, kMaxRails> samples{};
  std::ranges::transform(rails_, samples.begin(), &Rail::sample);
  weights_.update(std::span(samples).first(rails_.size()), now);
}

bool Connection::has_completed(const Tickets& tickets) const {
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (!rails_[rail]->has_completed(tickets[rail])) return false;
  }
  return true;
}

bool Connection::poll() noexcept {
  bool has_news = false;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    has_news |= rails_[rail]->poll([&](ImmData imm_data) {
      if (imm_data.ends_message) ++arrivals_[rail];
      if (rail > 0) return;
      released_by_peer_ += static_cast<uint8_t>(imm_data.released - released_by_peer_);
      acked_by_peer_ += static_cast<uint8_t>(imm_data.acked - acked_by_peer_);
    });
  }
  if (has_news) is_awaited_ = false;  // until a call finds itself blocked again
  return has_news;
}

ImmData Connection::make_imm_data(bool ends_message) noexcept {
  uncredited_messages_ = 0;
  uncredited_bytes_ = 0;
  return {ends_message, released_, acked_, 0};
}

Rail::Ticket Connection::send_credits() noexcept {
  const Rail::Ticket ticket = rails_.front()->write({}, 0, make_imm_data(false));
  rails_.front()->flush();
  return ticket;
}

void Connection::release(size_t footprint) noexcept {
  ++released_;
  uncredited_bytes_ += footprint;
  ++uncredited_messages_;
  if (uncredited_messages_ >= kCreditMessages || uncredited_bytes_ >= kCreditBytes) send_credits();
}

void Connection::ack_zero_copy() noexcept {
  ++acked_;
  last_ack_ = send_credits();
}

bool Connection::has_pending_ack() const {
  return !rails_.front()->has_completed(last_ack_) && !rails_.front()->failure() && !left_at_;
}

std::optional<std::string> Connection::find_link_error(Time now, Duration timeout) {
  if (!is_awaited_ || poll()) return std::nullopt;
  for (const auto& rail : rails_) {
    rail->keepalive(now, timeout);
    if (rail->failure()) return fmt::format("RDMA over {} failed ({})", rail->port().name, rail->failure());
  }
  return std::nullopt;
}

// All that the peer wrote was acknowledged before it left, and so is here. Its own acknowledgements may not be.
bool Connection::may_still_acknowledge(Time now) noexcept {
  constexpr Duration kGrace = std::chrono::seconds(1);
  if (!left_at_) {
    left_at_ = now;
    is_awaited_ = false;
  }
  const auto is_busy = [](const auto& rail) { return !rail->is_idle() && !rail->failure(); };
  return now - *left_at_ < kGrace && std::ranges::any_of(rails_, is_busy);
}

void Connection::close(const char* reason) noexcept {
  for (const auto& rail : rails_) rail->close(reason);
}

}  // namespace hccl::verbs
