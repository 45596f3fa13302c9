#include "control/connect/added_negotiator.h"

namespace hccl::control {

// The two builds may list them differently, so the leader's order counts.
std::list<platform::AddedTransport*> AddedNegotiator::in_common_with(int peer) const {
  const int rank = peer_routes_.rank();
  const auto& leaders = peer_routes_.peer_table().address_of(peer_routes_.leads(peer) ? rank : peer).added_transports;
  const auto& followers = peer_routes_.peer_table().address_of(peer_routes_.leads(peer) ? peer : rank).added_transports;
  std::list<platform::AddedTransport*> common;
  for (const std::string& name : leaders) {
    if (std::ranges::count(followers, name) > 0) common.push_back(&transports_.added(name));
  }
  return common;
}

void AddedNegotiator::start(LaneKey key) {
  if (!negotiations_.contains(key)) try_candidate(key, negotiations_[key] = {in_common_with(key.first)});
}

void AddedNegotiator::try_candidate(LaneKey key, Negotiation& negotiation) {
  if (negotiation.candidates.empty()) return observer_.on_none_agreed(key, negotiation.refusals);
  negotiation.stage = Stage::kOffered;
  negotiation.peer_is_ready = false;
  attempt(key, negotiation, [&] {
    const std::string offer = negotiation.candidate().offer(key.first, key.second);
    if (offer.size() > platform::AddedTransport::kMaxOfferBytes) {
      throw Error(hcclInternalError, "its offer has more than {} bytes", platform::AddedTransport::kMaxOfferBytes);
    }
    send_(key.first, encode(MessageType::kAddedOffer, key.second, offer));
  });
}

void AddedNegotiator::attempt(LaneKey key, Negotiation& negotiation, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& reason) {
    // The offered resources stay until the peer answers. Otherwise the peer's accept() would fail for lack of them, and
    // report the wrong reason.
    negotiation.stage = Stage::kDeclined;
    record_refusal(key, negotiation, peer_routes_.rank(), reason);
    send_(key.first, encode(MessageType::kAddedDeclined, key.second, reason));
  }
}

void AddedNegotiator::record_refusal(LaneKey key, Negotiation& negotiation, int decliner, const Error& reason) const {
  negotiation.refusals.push_back(
      fmt::format("rank {} declined {}: {}", decliner, negotiation.candidate().name(), reason.what()));
  log({LogLevel::kInfo, kLogInit | kLogNet}, "rank {} tries another transport to rank {}, because {}",
      peer_routes_.rank(), key.first, negotiation.refusals.back());
}

void AddedNegotiator::drop_candidate(LaneKey key, Negotiation& negotiation) {
  negotiation.candidate().discard(key.first, key.second);
  negotiation.candidates.pop_front();
  negotiation.stage = Stage::kOver;
  try_candidate(key, negotiation);
}

void AddedNegotiator::conclude(LaneKey key, Negotiation& negotiation) {
  if (negotiation.stage != Stage::kReady || !negotiation.peer_is_ready) return;
  negotiation.stage = Stage::kOver;
  observer_.on_agreed(key, negotiation.candidate());
}

void AddedNegotiator::on_message(LaneKey key, MessageType kind, Reader& message) {
  start(key);
  Negotiation& negotiation = negotiations_.at(key);
  if (negotiation.stage == Stage::kOver) throw Malformed();

  if (kind == MessageType::kAddedDeclined) {
    record_refusal(key, negotiation, key.first, message.error());
    if (negotiation.stage != Stage::kDeclined) send_(key.first, encode(MessageType::kAddedDropped, key.second));
    drop_candidate(key, negotiation);
  } else if (negotiation.stage == Stage::kDeclined) {
    if (kind == MessageType::kAddedDropped) drop_candidate(key, negotiation);  // other messages are stale
  } else if (kind == MessageType::kAddedOffer && negotiation.stage == Stage::kOffered) {
    const std::string_view offer = message.text();
    negotiation.stage = Stage::kAccepted;
    attempt(key, negotiation, [&] { negotiation.candidate().accept(key.first, key.second, offer); });
  } else if (kind == MessageType::kAddedReady) {
    negotiation.peer_is_ready = true;
    conclude(key, negotiation);
  } else {
    throw Malformed();
  }
}

void AddedNegotiator::on_peer_exit(int peer) {
  for (auto& [key, negotiation] : negotiations_) {
    if (key.first == peer && std::exchange(negotiation.stage, Stage::kOver) != Stage::kOver) {
      negotiation.candidate().discard(peer, key.second);
    }
  }
}

void AddedNegotiator::add_waits(net::Poller& poller) const {
  const auto is_polled = [](const auto& entry) { return entry.second.stage == Stage::kAccepted; };
  if (std::ranges::any_of(negotiations_, is_polled)) poller.wake_by(Clock::now() + std::chrono::milliseconds(1));
}

void AddedNegotiator::advance() {
  for (auto& entry : negotiations_) {
    const LaneKey key = entry.first;
    Negotiation& negotiation = entry.second;
    if (negotiation.stage != Stage::kAccepted) continue;
    attempt(key, negotiation, [&] {
      if (!negotiation.candidate().is_ready(key.first, key.second)) return;
      negotiation.stage = Stage::kReady;
      send_(key.first, encode(MessageType::kAddedReady, key.second));
    });
    conclude(key, negotiation);
  }
}

}  // namespace hccl::control
