#include "control/added_trials.h"

namespace hccl {

// The two builds may list them differently, so the leader's order counts.
std::vector<AddedTransport*> AddedTrials::in_common_with(int peer) const {
  const int rank = directory_.rank();
  const auto& leaders = directory_.roster().contact(directory_.leads(peer) ? rank : peer).added_transports;
  const auto& followers = directory_.roster().contact(directory_.leads(peer) ? peer : rank).added_transports;
  std::vector<AddedTransport*> common;
  for (const std::string& name : leaders) {
    if (std::ranges::count(followers, name) > 0) common.push_back(&links_.added(name));
  }
  return common;
}

void AddedTrials::start(LaneKey key) {
  if (!trials_.contains(key)) begin_round(key, trials_[key] = {in_common_with(key.first)});
}

void AddedTrials::begin_round(LaneKey key, Trial& trial) {
  if (trial.round() == trial.candidates.size()) return observer_.on_none_agreed(key, trial.refusals);
  trial.stage = Stage::kOffered;
  trial.peer_is_ready = false;
  attempt(key, trial, [&] {
    const std::string offer = trial.candidate().offer(key.first, key.second);
    if (offer.size() > AddedTransport::kLongestOffer) {
      throw Error(hcclInternalError, "its offer has more than {} bytes", AddedTransport::kLongestOffer);
    }
    send_(key.first, encode(Note::kAddedOffer, key.second, trial.round(), offer));
  });
}

void AddedTrials::attempt(LaneKey key, Trial& trial, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& reason) {
    send_(key.first, encode(Note::kAddedDeclined, key.second, trial.round(), reason));
    drop_candidate(key, trial, directory_.rank(), reason);
  }
}

void AddedTrials::drop_candidate(LaneKey key, Trial& trial, int decliner, const Error& reason) {
  trial.candidate().discard(key.first, key.second);
  trial.stage = Stage::kOver;
  trial.refusals.push_back(fmt::format("rank {} declined {}: {}", decliner, trial.candidate().name(), reason.what()));
  log({LogLevel::kInfo, kLogInit | kLogNet}, "rank {} tries another transport to rank {}, because {}",
      directory_.rank(), key.first, trial.refusals.back());
  begin_round(key, trial);
}

void AddedTrials::conclude(LaneKey key, Trial& trial) {
  if (trial.stage != Stage::kReady || !trial.peer_is_ready) return;
  trial.stage = Stage::kOver;
  observer_.on_agreed(key, trial.candidate());
}

void AddedTrials::on_note(LaneKey key, Note kind, Reader& note) {
  const auto round = note.get<uint32_t>();
  if (round >= in_common_with(key.first).size()) throw Malformed();
  start(key);
  Trial& trial = trials_.at(key);
  if (round < trial.round()) return;  // it has crossed this end's refusal
  if (round > trial.round() || trial.stage == Stage::kOver) throw Malformed();

  if (kind == Note::kAddedDeclined) return drop_candidate(key, trial, key.first, note.error());
  if (kind == Note::kAddedReady) {
    trial.peer_is_ready = true;
    return conclude(key, trial);
  }
  if (trial.stage != Stage::kOffered) throw Malformed();
  const std::string_view offer = note.text();
  trial.stage = Stage::kAccepted;
  attempt(key, trial, [&] { trial.candidate().accept(key.first, key.second, offer); });
  polled_.insert(key);
}

void AddedTrials::on_departure(int peer) {
  for (auto& [key, trial] : trials_) {
    if (key.first == peer && std::exchange(trial.stage, Stage::kOver) != Stage::kOver) {
      trial.candidate().discard(peer, key.second);
    }
  }
}

void AddedTrials::add_waits(Poller& poller) const {
  if (!polled_.empty()) poller.wake_by(Clock::now() + std::chrono::milliseconds(1));
}

void AddedTrials::advance() {
  std::erase_if(polled_, [&](LaneKey key) { return trials_.at(key).stage != Stage::kAccepted; });
  for (const LaneKey& key : polled_) {
    Trial& trial = trials_.at(key);
    attempt(key, trial, [&] {
      if (!trial.candidate().is_ready(key.first, key.second)) return;
      trial.stage = Stage::kReady;
      send_(key.first, encode(Note::kAddedReady, key.second, trial.round()));
    });
    conclude(key, trial);
  }
}

}  // namespace hccl
