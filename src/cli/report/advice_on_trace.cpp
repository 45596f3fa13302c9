#include <fmt/format.h>

#include <algorithm>

#include "advisers.h"
#include "base/text.h"
#include "wording.h"

namespace hccl::cli::report {
namespace {

std::string ranks_text(const std::set<int>& ranks) { return list_ranks(std::vector(ranks.begin(), ranks.end())); }

}  // namespace

Verdict find_failed_calls(const Analysis& analysis) {
  std::set<int> ranks;
  double failures = 0;
  double first_end = 0;
  std::string first;
  analysis.trace.for_each_member([&](const TracedCommunicator& communicator, const Member& member) {
    member.for_each_call([&](const TracedCall& call) {
      if (!call.has_failed) return;
      ranks.insert(member.job_rank);
      if (++failures > 1 && call.span.end >= first_end) return;
      first_end = call.span.end;
      first = fmt::format("{} {} of {} on rank {}", call.kind->name, call.number, communicator.name, member.job_rank);
      if (call.awaited == TracedCall::kNobody) return;
      if (const auto peer = communicator.job_rank_of(call.awaited)) {
        first += fmt::format(", which waited for rank {}", *peer);
      }
    });
  });
  if (ranks.empty()) return std::nullopt;
  return Advice{Advice::Topic::kFailure, fmt::format("{} failed, on {}", counted(failures, "call"), ranks_text(ranks)),
                fmt::format("The first was {}. That rank's log, or hcclGetLastError, gives the cause.", first)};
}

Verdict find_cut_files(const Analysis& analysis) {
  const std::vector<CutFile>& files = analysis.trace.cut_files;
  if (files.empty()) return std::nullopt;
  std::set<int> ranks;
  for (const CutFile& file : files) ranks.insert(file.ranks.begin(), file.ranks.end());
  return Advice{
      Advice::Topic::kTrace,
      files.size() == 1 ? fmt::format("{} is cut off", files.front().path)
                        : fmt::format("{} and {} are cut off", files.front().path,
                                      counted(static_cast<double>(files.size() - 1), "other file")),
      fmt::format(
          "The process was killed or is still running, so the last calls{} are missing. What is there was read.",
          ranks.empty() ? "" : " of " + ranks_text(ranks))};
}

Verdict find_missing_ranks(const Analysis& analysis) {
  const TracedCommunicator* worst = nullptr;
  std::vector<int> most_missing;
  for (const auto& [id, communicator] : analysis.trace.communicators) {
    std::vector<int> missing;
    for (int rank = 0; rank < communicator.ranks; ++rank) {
      if (!communicator.members.contains(rank)) missing.push_back(rank);
    }
    if (missing.size() > most_missing.size()) {
      worst = &communicator;
      most_missing = std::move(missing);
    }
  }
  if (!worst) return std::nullopt;
  return Advice{Advice::Topic::kTrace,
                fmt::format("there is no trace of {} of {}", list_ranks(most_missing), worst->name),
                "Trace every rank, with %r in the file's name, and give all the files. A late rank without a trace "
                "cannot be named, and waiting for it counts as communication."};
}

Verdict find_dropped_events(const Analysis& analysis) {
  std::set<int> ranks;
  double dropped = 0;
  analysis.trace.for_each_member([&](const TracedCommunicator& /*communicator*/, const Member& member) {
    for (const auto& [moment, events] : member.dropped_events) {
      dropped += events;
      ranks.insert(member.job_rank);
    }
  });
  if (dropped == 0) return std::nullopt;
  return Advice{Advice::Topic::kTrace, fmt::format("{} dropped {}", ranks_text(ranks), counted(dropped, "event")),
                "Calls came faster than they could be written, so the counts here are too low. Write the trace to a "
                "faster disk, or trace a few steps with hcclProfStart and hcclProfStop."};
}

Verdict find_unaligned_clocks(const Analysis& analysis) {
  std::set<int> ranks;
  for (const auto& [rank, activity] : analysis.activities) {
    if (!activity.is_aligned) ranks.insert(rank);
  }
  if (ranks.empty()) return std::nullopt;
  return Advice{Advice::Topic::kTrace, fmt::format("the clock of {} is not aligned", ranks_text(ranks)),
                "Arrivals there cannot be compared, so a late rank may go unnamed. Check with hccl doctor that all "
                "ranks reach rank 0, and trace again."};
}

Verdict find_mixed_runs(const Analysis& analysis) {
  std::set<int> ranks;
  for (const auto& [rank, traced] : analysis.trace.ranks) {
    if (traced.processes.size() > 1) ranks.insert(rank);
  }
  if (ranks.empty()) return std::nullopt;
  return Advice{Advice::Topic::kTrace, fmt::format("several processes claim to be {}", ranks_text(ranks)),
                "Unless the job replaced ranks, these files are from different runs. Give one run's files at a time."};
}

}  // namespace hccl::cli::report
