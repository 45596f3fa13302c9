#include "control/connect/link_failover.h"

#include <cassert>

#include "base/log.h"

namespace hccl::control {

LinkFailover::LinkFailover(Resources resources) : resources_(std::move(resources)) {
  resources_.bus.on(this, &LinkFailover::on_suspend);
  resources_.bus.on(this, &LinkFailover::on_resume);
  resources_.bus.on(this, &LinkFailover::on_receipt);
}

void LinkFailover::watch(LaneKey key, platform::FailoverTransport& transport) {
  const auto [peer, lane] = key;
  std::unique_ptr<platform::Path> path = transport.take_path(peer, lane);
  platform::FailoverLink& link = transport.attach(peer, lane, std::move(path));
  lanes_.try_emplace(key, LaneState{transport, link, link.rails()});
}

LinkFailover::LaneState& LinkFailover::state_of(LaneKey key) {
  const auto found = lanes_.find(key);
  if (found == lanes_.end()) throw Malformed();
  return found->second;
}

void LinkFailover::suspend(LaneKey key, LaneState& state, std::string_view why) {
  if (state.stage != Stage::kOpen) return;
  state.stage = Stage::kSuspended;
  state.suspended_at = Clock::now();
  state.pause = {};
  const platform::FailoverLink::ResumePoint resume_point = state.link.suspend();
  resources_.bus.send(key.first, LinkSuspend{key.second, resume_point, may_fall_back(state)});
  if (state.is_reported_down) return;
  state.is_reported_down = true;
  resources_.observer.on_path_down(key.first, why);
}

void LinkFailover::on_suspend(LaneKey key, const LinkSuspend& message) {
  LaneState& state = state_of(key);
  suspend(key, state, fmt::format("{} has failed at the other end", state.transport.name()));
  state.link.resync(message.resume_point);
  state.both_may_fall_back = message.may_fall_back && may_fall_back(state);
  state.stage = Stage::kAgreed;
  resources_.transports.wake_engine();
  choose_how_to_resume(key, state);
}

void LinkFailover::choose_how_to_resume(LaneKey key, LaneState& state) {
  if (state.stage != Stage::kAgreed || !leads(key)) return;
  const bool needs_tcp = !state.replacement;
  if (needs_tcp && !state.both_may_fall_back) return schedule_retry(key, state);
  if (needs_tcp) resources_.tcp_rail_setup.start(key);
  resources_.bus.send_ahead_of_data(key.first, LinkResume{key.second, needs_tcp});
  resume(key, state, needs_tcp);
}

void LinkFailover::on_resume(LaneKey key, const LinkResume& message) {
  LaneState& state = state_of(key);
  const bool is_possible =
      message.is_on_tcp ? resources_.transports.tcp().has(key.first, key.second) : state.replacement != nullptr;
  if (state.stage != Stage::kAgreed || !is_possible) throw Malformed();
  resume(key, state, message.is_on_tcp);
}

void LinkFailover::resume(LaneKey key, LaneState& state, bool is_on_tcp) {
  assert(state.stage == Stage::kAgreed);
  if (is_on_tcp) {
    state.link.resume(resources_.transports.tcp());
  } else {
    state.link.resume(std::move(state.replacement));
  }
  state.stage = Stage::kOpen;
  resources_.transports.wake_engine();
  const size_t rails = state.link.rails();
  log({LogLevel::kInfo, kLogNet}, "rank {} goes on to rank {} over {}", resources_.peer_routes.rank(), key.first,
      is_on_tcp ? "tcp" : fmt::format("{}, {} of {} rails", state.transport.name(), rails, state.max_rails));
  if (rails >= state.max_rails && state.is_reported_down) {
    state.is_reported_down = false;
    resources_.observer.on_path_up(key.first);
  }
  schedule_retry(key, state);
}

// While the lane is open, data still moves, so retries are at least a second apart.
void LinkFailover::schedule_retry(LaneKey key, LaneState& state) const {
  using namespace std::chrono_literals;
  const bool is_wanted = leads(key) && state.link.rails() < state.max_rails;
  const Duration min_pause = state.stage == Stage::kOpen ? 1s : 0s;
  state.next_retry = is_wanted ? Clock::now() + std::max(state.pause, min_pause) : Time::max();
  state.pause = std::clamp<Duration>(2 * state.pause, 50ms, 2s);
}

// The follower keeps the path until LinkResume selects it, or a newer one replaces it.
void LinkFailover::on_path_ready(LaneKey key) {
  LaneState& state = lanes_.at(key);
  std::unique_ptr<platform::Path> path = state.transport.take_path(key.first, key.second);
  if (leads(key) && path->rails() <= state.link.rails()) return schedule_retry(key, state);
  state.replacement = std::move(path);
  if (!leads(key)) return;
  suspend(key, state, "");
  choose_how_to_resume(key, state);
}

void LinkFailover::on_path_declined(LaneKey key, const Error& reason) {
  LaneState& state = lanes_.at(key);
  if (state.stage == Stage::kAgreed && Clock::now() - state.suspended_at > resources_.timeout) {
    state.link.give_up(fmt::format("{} has failed, and TCP is ruled out: {}", state.transport.name(), reason.what()));
  }
  schedule_retry(key, state);
}

void LinkFailover::send_receipts() {
  if (has_sent_receipts_) return;
  has_sent_receipts_ = true;
  for (const auto& [key, state] : lanes_) resources_.bus.send(key.first, LinkReceipt{key.second, state.link.taken()});
}

void LinkFailover::on_receipt(LaneKey key, const LinkReceipt& message) {
  state_of(key).link.on_receipt(message.taken);
  resources_.transports.wake_engine();
}

void LinkFailover::on_peer_closed(int peer) {
  for (const auto& [key, state] : lanes_) {
    if (key.first == peer) state.link.on_peer_closed(state.stage == Stage::kSuspended);
  }
  resources_.transports.wake_engine();
  std::erase_if(lanes_, [&](const auto& entry) { return entry.first.first == peer; });
}

void LinkFailover::add_waits(net::Poller& poller) const {
  for (const auto& [key, state] : lanes_) poller.wake_by(state.next_retry);
}

void LinkFailover::advance() {
  for (auto& [key, state] : lanes_) {
    if (const std::optional<std::string> error = state.link.path_error()) suspend(key, state, *error);
    if (Clock::now() < state.next_retry) continue;
    state.next_retry = Time::max();
    if (!state.replacement) resources_.start_round(key);
  }
}

}  // namespace hccl::control
