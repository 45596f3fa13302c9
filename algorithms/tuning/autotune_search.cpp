#include "algorithms/tuning/autotune_search.h"

#include <algorithm>
#include <utility>

namespace hccl::algo {
namespace {

// A candidate wins a round if its time is below this share of the best's. A win or loss by kDecisiveRatio counts twice.
constexpr double kClearlyFaster = 0.97;
constexpr double kDecisiveRatio = 1.4;
// A sequential test: a candidate that is no faster than the best rarely reaches the first score before the second.
constexpr int kScoreToAccept = 5;
constexpr int kScoreToReject = -3;
constexpr int kScoreToAcceptAtDeadline = 3;
constexpr size_t kMaxRoundsPerPhase = 15;
constexpr double kRunnerUpRatio = 1.15;

int round_score(double ratio) {
  if (ratio < kClearlyFaster) return ratio < 1 / kDecisiveRatio ? 2 : 1;
  return ratio > kDecisiveRatio ? -2 : -1;
}

}  // namespace

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

AutotuneSearch::AutotuneSearch(const Choice& incumbent, std::vector<Choice> space)
    : space_(std::move(space)), tried_{incumbent}, best_(incumbent) {
  if (!start_phase()) start_next_phase();
}

bool AutotuneSearch::is_neighbour(const Choice& choice) const {
  const auto plain = [&] { return *std::ranges::find(space_, choice.algorithm, &Choice::algorithm); };
  if (phase_ == Phase::kAlgorithms) return choice == plain();
  if (phase_ == Phase::kSlices && choice.algorithm == runner_up_) return choice.depth == plain().depth;
  if (choice.algorithm != best_.algorithm) return false;
  if (phase_ == Phase::kSlices) return choice.depth == best_.depth;
  // A deeper pipeline may not fit the best choice's slices. The neighbour then has the longest slices that do fit.
  const auto is_closer = [&](const Choice& other) {
    return other.algorithm == choice.algorithm && other.depth == choice.depth &&
           other.slice_bytes > choice.slice_bytes && other.slice_bytes <= best_.slice_bytes;
  };
  return choice.slice_bytes <= best_.slice_bytes && std::ranges::none_of(space_, is_closer);
}

bool AutotuneSearch::start_phase() {
  candidates_.clear();
  rounds_ = 0;
  for (const Choice& choice : space_) {
    if (candidates_.size() + 1 < kMaxCandidates && is_neighbour(choice) && tried_.insert(choice).second) {
      candidates_.push_back({choice});
    }
  }
  plan_round();
  return !has_converged();
}

void AutotuneSearch::start_next_phase() {
  for (const Phase phase : {Phase::kSlices, Phase::kDepths}) {
    phase_ = phase;
    if (start_phase()) return;
  }
}

// Each round starts with another choice, so that none always follows the same disturbance.
void AutotuneSearch::plan_round() {
  round_.clear();
  for (const CandidateStats& candidate : candidates_) {
    if (candidate.score > kScoreToReject) round_.push_back(candidate.choice);
  }
  if (round_.empty()) return;
  round_.push_back(best_);
  std::rotate(round_.begin(), round_.begin() + static_cast<ptrdiff_t>(rounds_ % round_.size()), round_.end());
}

void AutotuneSearch::report(std::span<const double> times) {
  const auto time_of = [&](const Choice& choice) {
    return times[static_cast<size_t>(std::ranges::find(round_, choice) - round_.begin())];
  };
  bool is_decided = true;
  for (CandidateStats& candidate : candidates_) {
    if (candidate.score <= kScoreToReject) continue;
    // A coarse clock may read 0.
    candidate.ratios.push_back(time_of(best_) > 0 ? time_of(candidate.choice) / time_of(best_) : 1);
    candidate.score += round_score(candidate.ratios.back());
    is_decided &= candidate.score <= kScoreToReject || candidate.score >= kScoreToAccept;
  }
  ++rounds_;
  if (rounds_ < kMaxRoundsPerPhase && !is_decided) return plan_round();
  end_phase(kScoreToAccept);
  start_next_phase();
}

void AutotuneSearch::conclude() {
  if (!has_converged() && rounds_ >= 2) end_phase(kScoreToAcceptAtDeadline);
  round_.clear();
}

void AutotuneSearch::end_phase(int score_to_accept) {
  const Algorithm* const previous_best = best_.algorithm;
  double best_ratio = 1;
  for (const CandidateStats& candidate : candidates_) {
    if (candidate.score < score_to_accept || median(candidate.ratios) >= best_ratio) continue;
    best_ratio = median(candidate.ratios);
    best_ = candidate.choice;
  }
  runner_up_ = nullptr;
  if (phase_ != Phase::kAlgorithms) return;

  relative_times_ = {{previous_best, 1 / best_ratio}};
  for (const CandidateStats& candidate : candidates_) {
    relative_times_.push_back({candidate.choice.algorithm, median(candidate.ratios) / best_ratio});
  }
  double closest = kRunnerUpRatio;
  for (const RelativeTime& timed : relative_times_) {
    if (timed.algorithm == best_.algorithm || timed.slowness >= closest) continue;
    closest = timed.slowness;
    runner_up_ = timed.algorithm;
  }
}

}  // namespace hccl::algo
