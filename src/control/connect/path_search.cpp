#include "control/connect/path_search.h"

#include "control/connect/connection_purpose.h"
#include "control/connect/relays.h"

namespace hccl::control {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 1ms;
constexpr Duration kMaxRedialPause = 250ms;
constexpr Duration kRound = 1500ms;  // outlasts one lost SYN; later ones would come ever more seldom
constexpr Duration kBeforeRelays = 600ms;
constexpr Duration kRelayTimeout = 1200ms;
// It outlasts a firewall's reload and one attempt through a relay.
constexpr Duration kRefusalTimeout = 1500ms;
// The refusal may come from a route that never led to the peer, so the others get time for two lost SYNs.
constexpr Duration kFirstConnectRefusalTimeout = 3500ms;

}  // namespace

PathSearch::PathSearch(const PeerRoutes& peer_routes, int peer, Options options)
    : peer_routes_(peer_routes),
      peer_(peer),
      options_(std::move(options)),
      due_(Clock::now() + options_.delay),
      pause_(kFirstPause),
      relay_due_(options_.may_relay ? due_ + kBeforeRelays : Time::max()) {}

void PathSearch::add_waits(net::Poller& poller) const {
  poller.wake_by(due_);
  if (dialer_) dialer_->add_waits(poller);
  poller.wake_by(relay_attempt_ ? relay_attempt_->deadline : relay_due_);
  if (relay_attempt_) {
    if (relay_attempt_->connection) {
      poller.watch(relay_attempt_->connection->socket());
    } else {
      relay_attempt_->dialer->add_waits(poller);
    }
  }
}

bool PathSearch::is_host_responding() const {
  return (dialer_ && dialer_->is_host_responding()) || (relay_attempt_ && relay_attempt_->is_host_responding);
}

bool PathSearch::is_refused_persistently() const {
  const Duration timeout =
      options_.has_answered_before || is_refused_everywhere_ ? kRefusalTimeout : kFirstConnectRefusalTimeout;
  return was_refused() && refusals_->last - refusals_->first >= timeout;
}

void PathSearch::record_refusal(Time now) {
  if (!refusals_ || now - refusals_->last > 2 * kRound) {
    refusals_ = Refusals{now, now};
    if (options_.may_relay) relay_due_ = now;
  }
  refusals_->last = now;
}

void PathSearch::pause(Time now) {
  dialer_.reset();
  due_ = now + pause_;
  pause_ = std::min(2 * pause_, kMaxRedialPause);
}

std::optional<PathSearch::Found> PathSearch::dial(Time now) {
  if (!dialer_) {
    if (now < due_) return std::nullopt;
    dialer_.emplace(options_.routes, peer_routes_.peer_table().job_id(), peer_);
    due_ = now + kRound;
  }
  const int earlier_refusals = dialer_->refusals();
  if (std::optional<net::Dialer::Success> success = dialer_->advance()) {
    return Found{std::move(success->connection), success->route};
  }
  report_ = dialer_->report();
  if (dialer_->refusals() > earlier_refusals) record_refusal(now);
  if (dialer_->has_failed()) {
    is_refused_everywhere_ = dialer_->was_refused() && !dialer_->was_closed_early();
    pause(now);
  } else if (now >= due_ && (dialer_->is_host_responding() || !dialer_->has_tried_all())) {
    due_ = now + kRound;
  } else if (now >= due_) {
    pause(now);
  }
  return std::nullopt;
}

void PathSearch::close_relay_attempt(Time now) {
  relay_attempt_.reset();
  relay_due_ = now + kMaxRedialPause;
}

std::optional<PathSearch::Found> PathSearch::dial_via_relay(Time now) {
  if (!relay_attempt_) {
    if (now < relay_due_) return std::nullopt;
    close_relay_attempt(now);
    relay_ = peer_routes_.pick_relay(peer_, relay_);
    if (!relay_ || is_host_responding()) return std::nullopt;
    relay_attempt_ = RelayAttempt{.dialer = peer_routes_.dialer(*relay_), .deadline = now + kRelayTimeout};
  }
  RelayAttempt& attempt = *relay_attempt_;
  if (std::optional<net::Dialer::Success> success = attempt.connection ? std::nullopt : attempt.dialer->advance()) {
    attempt.connection.emplace(std::move(success->connection))
        .post(encode(ConnectionPurpose::kRelay, peer_, static_cast<uint8_t>(options_.is_for_rail)));
  }
  const std::optional<std::string> answer =
      attempt.connection ? attempt.connection->receive(sizeof(RelayReply)) : std::nullopt;
  if (answer == encode(RelayReply::kConnected)) return Found{std::move(*attempt.connection), std::nullopt};
  if (answer == encode(RelayReply::kHostResponding)) {
    attempt.is_host_responding = true;
    attempt.deadline = now + kRelayTimeout;
  } else if (answer == encode(RelayReply::kRefused)) {
    record_refusal(now);
    is_refused_everywhere_ = true;
  }
  if (now >= attempt.deadline ||
      (attempt.connection ? attempt.connection->is_closed() : attempt.dialer->has_failed())) {
    close_relay_attempt(now);
  }
  return std::nullopt;
}

void PathSearch::start_over(Time now) {
  pause(now);
  if (relay_attempt_) close_relay_attempt(now);
  refusals_.reset();
  is_refused_everywhere_ = false;
}

std::optional<PathSearch::Found> PathSearch::advance() {
  const Time now = Clock::now();
  std::optional<Found> found;
  try {
    found = dial(now);
    if (!found) found = dial_via_relay(now);
  } catch (...) {
    start_over(now);
    throw;
  }
  if (found) start_over(now);
  if (refusals_ && is_host_responding()) refusals_.reset();
  return found;
}

}  // namespace hccl::control
