#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "algorithms/tuning/online_search.h"
#include "algorithms/tuning/tuner.h"
#include "base/clock.h"
#include "engine/call/call.h"

namespace hccl::engine {

// Online autotuning (HCCL_TUNE=online) for one communicator: an OnlineSearch for each shape of call, and the clock that
// feeds them. Its collectives run one after another, so it times one call at a time.
class OnlineTuner {
 public:
  OnlineTuner(const algo::Tuner& tuner, int rank) : tuner_(tuner), rank_(rank) {}

  // `call` must be tunable.
  algo::OnlineSearch& search_for(const Call& call);

  // These bracket a trial. end_trial() returns true if the round is over, so that the ranks must agree on their times.
  void start_trial() { started_ = Clock::now(); }
  bool end_trial(algo::OnlineSearch& search, uint64_t seq);

  // The AllReduce that agrees on the times. Call end_agreement() when it has ended, with the call of the last trial.
  const Call& agreement() const { return agreement_; }
  const algo::Choice& agreement_choice();
  void end_agreement(const Call& call, algo::OnlineSearch& search, uint64_t seq) const;

  // The seconds that a call counts for. Tests put in times of their own.
  std::function<double(const algo::Choice&, Duration)> measure = [](const algo::Choice&, Duration took) {
    return to_seconds(took);
  };

 private:
  const algo::Tuner& tuner_;
  int rank_;
  std::unordered_map<uint64_t, algo::OnlineSearch> searches_;
  Time started_;
  Call agreement_;
  std::optional<algo::Choice> agreement_choice_;
};

}  // namespace hccl::engine
