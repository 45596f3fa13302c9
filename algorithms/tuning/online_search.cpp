#include "algorithms/tuning/online_search.h"

#include <algorithm>
#include <utility>

namespace hccl::algo {
namespace {

// Short calls are timed several at a time.
constexpr size_t kBytesPerTrial = 2 << 20;
constexpr size_t kMaxTimedCallsPerTrial = 16;

// A pause lasts this many times as many calls as the search before it. It doubles while nothing changes.
constexpr uint64_t kMinPauseFactor = 32;
constexpr uint64_t kMaxPauseFactor = 512;

}  // namespace

OnlineSearch::OnlineSearch(const Choice& start, std::vector<Choice> space, size_t bytes)
    : space_(std::move(space)),
      best_(start),
      calls_per_trial_(1 + std::clamp<size_t>(kBytesPerTrial / bytes, 1, kMaxTimedCallsPerTrial)) {}

const Choice& OnlineSearch::choice_for(uint64_t seq) {
  if (seq < paused_until_) return best_;
  if (!search_) {
    search_.emplace(best_, space_);
    best_before_search_ = best_;
    searches_since_ = seq;
  }
  if (!search_->has_converged()) return search_->round()[calls_in_round_ / calls_per_trial_];
  paused_until_ = UINT64_MAX;  // there is nothing else to try
  return best_;
}

bool OnlineSearch::observe(double seconds) {
  // The first call of a trial is not timed: it warms up its plan, and absorbs the skew that the previous trial left.
  if (calls_in_round_ % calls_per_trial_ != 0) times_.at(calls_in_round_ / calls_per_trial_) += seconds;
  if (!search_) return false;
  ++calls_in_round_;
  return calls_in_round_ == search_->round().size() * calls_per_trial_;
}

void OnlineSearch::resume(uint64_t seq) {
  if (!search_) return;
  search_->report(times_);
  best_ = search_->best();
  calls_in_round_ = 0;
  times_ = {};
  if (search_->has_converged()) pause_after(seq);
}

void OnlineSearch::pause_after(uint64_t seq) {
  search_.reset();
  pause_factor_ =
      best_ == best_before_search_ ? std::clamp(2 * pause_factor_, kMinPauseFactor, kMaxPauseFactor) : kMinPauseFactor;
  paused_until_ = seq + 1 + pause_factor_ * (seq + 1 - searches_since_);
}

}  // namespace hccl::algo
