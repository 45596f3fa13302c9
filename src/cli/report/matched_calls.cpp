#include "matched_calls.h"

#include <algorithm>

namespace hccl::cli::report {

Span MatchedCall::span() const {
  if (aligned.size() < std::min<size_t>(2, all.size())) {
    return std::ranges::min(all, {}, [](const Arrival& arrival) { return arrival.call->span.length(); }).call->span;
  }
  Span last = aligned.front().call->span;
  for (const Arrival& arrival : aligned) {
    last = {std::max(last.start, arrival.call->span.start), std::max(last.end, arrival.call->span.end)};
  }
  return last;
}

bool MatchedCall::has_failed() const {
  return std::ranges::any_of(all, [](const Arrival& arrival) { return arrival.call->has_failed; });
}

void for_each_matched_call(const TracedCommunicator& communicator,
                           const std::function<void(const MatchedCall&)>& visit) {
  std::vector<Arrival> upcoming;
  for (const auto& [rank, member] : communicator.members) {
    if (!member.collectives.empty()) upcoming.push_back({&member, member.collectives.data(), nullptr});
  }
  const auto number_of = [](const Arrival& arrival) { return arrival.call->number; };
  for (MatchedCall matched; !upcoming.empty();) {
    const uint64_t number = number_of(std::ranges::min(upcoming, {}, number_of));
    matched.all.clear();
    matched.aligned.clear();
    for (Arrival& arrival : upcoming) {
      if (number_of(arrival) != number) continue;
      matched.all.push_back(arrival);
      if (arrival.member->is_aligned) matched.aligned.push_back(arrival);
      arrival.previous = arrival.call;
      ++arrival.call;
    }
    std::erase_if(upcoming, [](const Arrival& next) { return next.previous == &next.member->collectives.back(); });
    visit(matched);
  }
}

}  // namespace hccl::cli::report
