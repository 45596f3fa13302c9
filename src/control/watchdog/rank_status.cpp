#include "control/watchdog/rank_status.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace hccl::control {
namespace {

constexpr std::string_view kNoAnswer = "no answer, so stopped, cut off or gone";

std::string describe_last_call(const RankStatus& status) {
  return status.latest_call.seq() == 0 ? "no collective call yet" : "last in " + status.latest_call.describe();
}

// As in "ranks 2, 3 on node1: STATE". Ranks whose state is empty are left out.
std::vector<std::string> group_by_host(std::span<const std::string> states, const PeerTable& peer_table,
                                       size_t max_groups) {
  std::vector<std::pair<std::string, std::vector<int>>> groups;
  for (int rank = 0; rank < peer_table.size(); ++rank) {
    const std::string& state = states[static_cast<size_t>(rank)];
    if (state.empty()) continue;
    const std::string text = fmt::format("on {}: {}", peer_table[rank].host_name, state);
    const auto found = std::ranges::find_if(groups, [&](const auto& group) { return group.first == text; });
    (found != groups.end() ? *found : groups.emplace_back(text, std::vector<int>())).second.push_back(rank);
  }
  std::vector<std::string> lines;
  size_t left_out = 0;
  for (const auto& [text, ranks] : groups) {
    if (lines.size() < max_groups) {
      lines.push_back(fmt::format("{} {}", list_ranks(ranks), text));
    } else {
      left_out += ranks.size();
    }
  }
  if (left_out > 0) lines.push_back(fmt::format("and {} more ranks", left_out));
  return lines;
}

bool has_entered(const RankStatus& status, engine::Signature call) {
  return static_cast<int32_t>(status.latest_call.seq() - call.seq()) >= 0;
}

std::string list_missing_ranks(const RankStatuses& statuses, const PeerTable& peer_table, engine::Signature call,
                               size_t max_groups, std::string_view separator) {
  std::vector<std::string> states;
  for (const std::optional<RankStatus>& status : statuses) {
    states.emplace_back(!status ? kNoAnswer : has_entered(*status, call) ? "" : describe_last_call(*status));
  }
  return fmt::format("{}", fmt::join(group_by_host(states, peer_table, max_groups), separator));
}

}  // namespace

std::string describe_missing_ranks(const RankStatuses& statuses, const PeerTable& peer_table, engine::Signature call) {
  constexpr size_t kMaxGroups = 4;  // with the rest of an error's text, they fit its 1000 bytes
  return list_missing_ranks(statuses, peer_table, call, kMaxGroups, "; ");
}

std::string describe_statuses(const RankStatuses& statuses, const PeerTable& peer_table) {
  constexpr size_t kMaxLines = 16;  // twice that fits a packet
  std::vector<std::string> states;
  const RankStatus* longest = nullptr;
  for (const std::optional<RankStatus>& status : statuses) {
    if (!status) {
      states.emplace_back(kNoAnswer);
    } else if (!status->is_waiting()) {
      states.push_back((status->has_failed != 0 ? "failed, " : "running, ") + describe_last_call(*status));
    } else if (status->waiting_in.is_transfer()) {
      states.push_back(fmt::format("waiting for rank {} in {}", status->awaited_peer, status->waiting_in.describe()));
    } else {
      states.push_back("waiting in " + status->waiting_in.describe());
      if (!longest || status->waited > longest->waited) longest = &*status;
    }
  }
  std::string text = fmt::format("  {}\n", fmt::join(group_by_host(states, peer_table, kMaxLines), "\n  "));
  if (!longest) return text;
  const std::string missing_ranks = list_missing_ranks(statuses, peer_table, longest->waiting_in, kMaxLines, "\n    ");
  return text + fmt::format("  Call {} has waited {:.0f} s. {}\n", longest->waiting_in.seq(),
                            to_seconds(longest->waited),
                            missing_ranks.empty() ? "All ranks have entered it."
                                                  : "It has not been entered by\n    " + missing_ranks);
}

}  // namespace hccl::control
