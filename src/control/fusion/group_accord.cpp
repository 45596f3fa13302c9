#include "control/fusion/group_accord.h"

#include "control/wire.h"

namespace hccl {

void GroupAccord::begin_vote(const Proposal& proposal) noexcept {
  const std::lock_guard lock(mutex_);
  latest_ = proposal;
}

void GroupAccord::end_vote() noexcept {
  const std::lock_guard lock(mutex_);
  latest_carried_ = latest_.first_call;
}

void GroupAccord::ask(int peer, const Proposal& proposal) {
  switchboard_.send(peer, encode(Note::kWillYouFuse, proposal));
}

// The asker had a part in any vote that has been carried here, so such a question is only late.
bool GroupAccord::has_passed_by(const Proposal& theirs) {
  const std::lock_guard lock(mutex_);
  if (latest_carried_ >= theirs.first_call) return false;
  return latest_.first_call == theirs.first_call ? latest_.digest != theirs.digest
                                                 : calls_.count() >= theirs.first_call;
}

void GroupAccord::break_at(uint64_t first_call, int dissenter) {
  const std::lock_guard lock(mutex_);
  if (is_broken_at(first_call)) return;
  switchboard_.announce(encode(Note::kNoFusion, first_call, dissenter));
  log({rank_ == 0 && !is_broken() ? LogLevel::kInfo : LogLevel::kTrace, kLogTuning},
      "groups are no longer fused: rank {} groups its calls from number {} differently, or shares their buffers "
      "differently",
      dissenter, first_call);
  broken_at_ = first_call;
  engine_.ring();
}

void GroupAccord::on_note(int /*peer*/, Note kind, Reader rest) {
  if (kind == Note::kWillYouFuse) {
    if (const auto theirs = rest.get<Proposal>(); has_passed_by(theirs)) break_at(theirs.first_call, rank_);
  } else if (kind == Note::kNoFusion) {
    const auto first_call = rest.get<uint64_t>();
    break_at(first_call, rest.get<int>());
  }
}

}  // namespace hccl
