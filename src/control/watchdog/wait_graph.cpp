#include "control/watchdog/wait_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace hccl::control {
namespace {

// Maps each fact to the number of watchdog ticks that its OpGroup had seen.
using KnownFacts = std::map<WaitReport::Fact, uint64_t>;

std::vector<KnownFacts> facts_in(std::span<const WaitReport> reports) {
  std::vector<KnownFacts> all;
  for (const WaitReport& report : reports) {
    KnownFacts& facts = all.emplace_back();
    for (const WaitReport::Rank& rank : report.ranks) facts[rank.fact] = 0;
    for (const WaitReport::Node& node : report.nodes) facts[node.fact] = node.ticks;
  }
  return all;
}

// The nodes of `peer` that could move `call`, which rank `waiter` has made.
std::vector<WaitReport::Index> matching_nodes(const WaitReport::StalledCall& call, int waiter,
                                              const WaitReport::Rank& peer) {
  using enum engine::PendingCall::Kind;
  std::vector<WaitReport::Index> nodes;
  const auto add_queue = [&](engine::PendingCall::Kind kind, int its_peer) {
    if (const auto found = peer.queues.find({kind, its_peer}); found != peer.queues.end()) {
      nodes.push_back(found->second);
    }
  };
  const bool is_tagged_send = call.kind == kSend && call.signature.is_tagged();
  if (is_tagged_send) {
    add_queue(kTaggedReceive, waiter);
    add_queue(kTaggedReceive, engine::PendingCall::kAnyPeer);
  } else if (call.kind == kCollective) {
    add_queue(kCollective, engine::PendingCall::kAnyPeer);
  } else {
    add_queue(call.kind == kSignalWait ? kPut : call.kind == kSend ? kReceive : kSend, waiter);
  }
  // Only these can be served by a new call while an older one is held up.
  if (nodes.empty() || is_tagged_send || call.kind == kSignalWait) nodes.push_back(peer.new_call);
  return nodes;
}

// Whether the peer has gone past a fusion vote without joining it. Its control thread then cancels the vote.
bool has_passed_by(const WaitReport::Rank& peer, const engine::FusionVoteState::Proposal& vote) {
  const bool is_in_it = peer.vote.first_seq == vote.first_seq && peer.vote.digest == vote.digest;
  return vote.first_seq != 0 && peer.collectives >= vote.first_seq && !is_in_it;
}

}  // namespace

std::string describe_cycle(const WaitCycle& cycle, size_t max_bytes) {
  const bool names_communicators = std::ranges::any_of(
      cycle, [&](const WaitCycleEntry& entry) { return entry.rank.communicator != cycle.front().rank.communicator; });
  const auto describe = [&](size_t index) {
    const WaitCycleEntry& entry = cycle[index];
    std::string wait =
        fmt::format("rank {} waits for rank {} in {}", entry.rank.rank, entry.awaited_peer, entry.call.describe());
    if (names_communicators) wait += " on " + entry.name;
    const RankId next = cycle[(index + 1) % cycle.size()].rank;
    if (next.communicator == entry.rank.communicator && next.rank != entry.awaited_peer) {
      wait += fmt::format("; rank {} is in one process with rank {}", entry.awaited_peer, next.rank);
    }
    return wait;
  };
  const std::string last = describe(cycle.size() - 1);
  std::string text;
  for (size_t index = 0; index + 1 < cycle.size(); ++index) {
    const std::string wait = describe(index) + "; ";
    if (index > 0 && text.size() + wait.size() + last.size() > max_bytes) {
      return fmt::format("{}{} more wait in turn; {}", text, cycle.size() - 1 - index, last);
    }
    text += wait;
  }
  return text + last;
}

WaitGraph::WaitGraph(std::span<const WaitReport> reports) : reports_(reports) {
  std::map<RankId, std::pair<size_t, const WaitReport::Rank*>> ranks;
  for (size_t report = 0; report < reports.size(); ++report) {
    const size_t first = first_vertices_.emplace_back(vertices_.size());
    for (const WaitReport::Rank& rank : reports[report].ranks) ranks[rank.id] = {report, &rank};
    for (const WaitReport::Node& node : reports[report].nodes) {
      Vertex& vertex = vertices_.emplace_back(Vertex{report, &node, node.is_uncertain, {}});
      for (const WaitReport::Index need : node.needs) vertex.needs.push_back(first + need);
    }
  }
  for (size_t index = 0; index < vertices_.size(); ++index) {
    if (!is_call(index)) continue;
    const WaitCycleEntry wait = entry_of(index);
    const auto peer = ranks.find({wait.rank.communicator, wait.awaited_peer});
    if (peer == ranks.end()) {
      vertices_[index].is_uncertain = true;
    } else {
      link_to_peer(vertices_[index], peer->second.first, *peer->second.second);
    }
  }
}

WaitCycleEntry WaitGraph::entry_of(size_t vertex) const {
  const WaitReport& report = reports_[vertices_[vertex].report];
  const WaitReport::StalledCall& call = report.calls[vertices_[vertex].node->call];
  return {report.ranks[call.rank].id, report.ranks[call.rank].name, call.awaited_peer, call.signature};
}

void WaitGraph::link_to_peer(Vertex& vertex, size_t report, const WaitReport::Rank& peer) const {
  const WaitReport& own = reports_[vertex.report];
  const WaitReport::StalledCall& call = own.calls[vertex.node->call];
  for (const WaitReport::Index node : matching_nodes(call, own.ranks[call.rank].id.rank, peer)) {
    vertex.needs.push_back(first_vertices_[report] + node);
  }
  vertex.peers_report = report;
  vertex.peers_fact = peer.fact;
  vertex.is_uncertain |= peer.fact == WaitReport::kNoFact || has_passed_by(peer, call.vote);
}

void WaitGraph::confirm(std::span<const WaitReport> between, std::span<const WaitReport> last) {
  const std::vector<KnownFacts> earlier = facts_in(between);
  const std::vector<KnownFacts> later = facts_in(last);
  const auto has_held = [&](size_t report, WaitReport::Fact fact) {
    if (fact == WaitReport::kNoFact) return true;
    const auto before = earlier[report].find(fact);
    const auto after = later[report].find(fact);
    if (before == earlier[report].end() || after == later[report].end()) return false;
    // Two ticks are needed, because the poll before the first of them may have begun before the earlier report.
    return before->second == 0 || after->second >= before->second + 2;
  };
  for (Vertex& vertex : vertices_) {
    vertex.is_uncertain |=
        !has_held(vertex.report, vertex.node->fact) || !has_held(vertex.peers_report, vertex.peers_fact);
  }
}

// Reduces the graph: whatever can happen releases those that need it. What is left never can.
std::vector<bool> WaitGraph::find_stuck() const {
  std::vector<std::vector<size_t>> needed_by(vertices_.size());
  std::vector<size_t> missing(vertices_.size());
  std::vector<size_t> released;
  for (size_t index = 0; index < vertices_.size(); ++index) {
    const Vertex& vertex = vertices_[index];
    for (const size_t need : vertex.needs) needed_by[need].push_back(index);
    const bool needs_all = vertex.node->kind == WaitReport::Node::Kind::kAll;
    missing[index] = vertex.is_uncertain ? 0 : needs_all ? vertex.needs.size() : 1;
    if (missing[index] == 0) released.push_back(index);
  }
  for (size_t next = 0; next < released.size(); ++next) {
    for (const size_t waiter : needed_by[released[next]]) {
      if (missing[waiter] == 0) continue;
      --missing[waiter];
      if (missing[waiter] == 0) released.push_back(waiter);
    }
  }
  std::vector<bool> is_stuck(vertices_.size(), true);
  for (const size_t index : released) is_stuck[index] = false;
  return is_stuck;
}

// The stalled calls that `call` needs with no other in between, the nearest last.
std::vector<size_t> WaitGraph::next_calls(size_t call, const std::vector<bool>& is_eligible) const {
  std::vector<size_t> calls;
  std::set<size_t> seen;
  std::vector<size_t> frontier{call};
  for (size_t next = 0; next < frontier.size(); ++next) {
    for (const size_t need : vertices_[frontier[next]].needs) {
      if (is_eligible[need] && seen.insert(need).second) (is_call(need) ? calls : frontier).push_back(need);
    }
  }
  std::ranges::reverse(calls);
  return calls;
}

// Depth first, over the stalled calls.
std::optional<WaitCycle> WaitGraph::search(const std::vector<bool>& is_eligible, std::optional<RankId> rank) const {
  enum class Mark : uint8_t { kNew, kOnPath, kDone };
  std::vector<Mark> marks(vertices_.size(), Mark::kNew);
  std::vector<size_t> path;
  std::vector<std::vector<size_t>> untried(1);  // the starts, then the successors of each call on the path
  for (size_t index = 0; index < vertices_.size() && vertices_[index].report == 0; ++index) {
    if (is_call(index) && is_eligible[index] && (!rank || entry_of(index).rank == rank)) untried[0].push_back(index);
  }
  while (!path.empty() || !untried.back().empty()) {
    if (untried.back().empty()) {
      marks[path.back()] = Mark::kDone;
      path.pop_back();
      untried.pop_back();
      continue;
    }
    const size_t call = untried.back().back();
    untried.back().pop_back();
    if (marks[call] == Mark::kOnPath) {
      WaitCycle cycle;
      for (auto step = std::ranges::find(path, call); step != path.end(); ++step) cycle.push_back(entry_of(*step));
      return cycle;
    }
    if (marks[call] == Mark::kDone) continue;
    marks[call] = Mark::kOnPath;
    path.push_back(call);
    untried.push_back(next_calls(call, is_eligible));
  }
  return std::nullopt;
}

std::optional<WaitCycle> WaitGraph::find_cycle(std::optional<RankId> rank) const {
  return search(std::vector<bool>(vertices_.size(), true), rank);
}

std::optional<WaitCycle> WaitGraph::find_deadlock() const { return search(find_stuck(), std::nullopt); }

}  // namespace hccl::control
