#include "control/bootstrap/oob_parent.h"

#include "base/serialize.h"
#include "control/bootstrap/bootstrap_handle.h"
#include "engine/call/service_coll.h"
#include "engine/exec/run.h"

namespace hccl::control {

std::string gather_bytes(engine::CommState& comm_state, std::string_view mine) {
  std::string all(mine.size() * static_cast<size_t>(comm_state.ranks()), '\0');
  engine::run_call(comm_state, engine::service_coll::all_gather(std::as_bytes(std::span(mine)),
                                                                std::as_writable_bytes(std::span(all))));
  return all;
}

OobViaParent::OobViaParent(engine::CommState& parent, const net::Address& proven, int color, int key)
    : parent_(parent), proven_(proven) {
  const std::string all = gather_bytes(parent, encode(color, key));
  Reader reader(all);
  std::vector<std::pair<int, int>> keyed;
  for (int rank = 0; rank < parent.ranks(); ++rank) {
    const bool shares_color = reader.get<int>() == color;
    if (const int its_key = reader.get<int>(); shares_color) keyed.emplace_back(its_key, rank);
  }
  std::ranges::sort(keyed);
  for (const auto& [its_key, rank] : keyed) {
    if (rank == parent.resources().rank) rank_ = ranks();
    members_.push_back(rank);
  }
}

std::vector<std::string> OobViaParent::run_round(std::string_view frame) {
  std::string padded(frame);
  padded.resize(kMaxRankFrameBytes);
  const std::string all = gather_bytes(parent_, padded);
  ++rounds_done_;
  std::vector<std::string> frames;
  for (const int member : members_) {
    frames.push_back(all.substr(static_cast<size_t>(member) * padded.size(), padded.size()));
  }
  return frames;
}

// A rank that reports another's failure, or its absence, is seldom the cause.
std::optional<Error> OobViaParent::first_cause(const std::vector<std::string>& frames) const {
  std::optional<Error> cause;
  for (size_t index = 0; index < frames.size(); ++index) {
    Reader reader(frames[index]);
    if (reader.get<RootFrame>() != RootFrame::kFailure) continue;
    const Error error = reader.error();
    if (error.code() != hcclRemoteError) return failure_of_rank(members_[index], error);
    if (!cause) cause = failure_of_rank(members_[index], error);
  }
  return cause;
}

std::vector<std::string> OobViaParent::all_gather(std::string_view payload) {
  const std::vector<std::string> frames = run_round(encode(RootFrame::kContribution, payload));
  if (const std::optional<Error> cause = first_cause(frames)) {
    run_remaining_rounds();
    throw Error(*cause);
  }
  std::vector<std::string> payloads;
  for (const std::string& frame : frames) {
    payloads.emplace_back(Reader(std::string_view(frame).substr(sizeof(RootFrame))).text());
  }
  return payloads;
}

void OobViaParent::run_remaining_rounds() {
  while (rounds_done_ < kBootstrapRounds) run_round({});
}

Error OobViaParent::abort(const Error& error) noexcept {
  try {
    if (rounds_done_ == kBootstrapRounds) return error;
    const std::optional<Error> cause = first_cause(run_round(encode(RootFrame::kFailure, error)));
    run_remaining_rounds();
    return error.code() == hcclRemoteError ? cause.value_or(error) : error;
  } catch (...) {
    parent_.resources().health_monitor.fail(error);  // it is out of step with the other ranks
    return error.as_fatal();
  }
}

}  // namespace hccl::control
