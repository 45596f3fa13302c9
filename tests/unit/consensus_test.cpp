// Every order in which the votes of one consensus instance, the ranks' deaths and the news of them can come.
#include "control/recovery/consensus.h"

#include <gtest/gtest.h>

#include <deque>
#include <unordered_set>

#include "base/text.h"
#include "support/environment.h"

namespace hccl {
namespace {

std::string bytes_of(const control::Vote& vote) {
  Writer writer;
  vote.write(writer);
  return writer.take();
}

// A rank may die between any two of its sends. News of a death can overtake the dead rank's votes, and a decision's
// announcement may reach nobody, so nothing rests on either.
class Assembly {
 public:
  struct Faults {
    int deaths = 0;
    unsigned side = 0;             // a bit for each rank on one side of a partition that may happen
    bool are_sides_hosts = false;  // whose ranks are given up together
  };

  Assembly(int ranks, Faults faults) : faults_(faults) {
    for (int rank = 0; rank < ranks; ++rank) {
      Member& member = members_.emplace_back(Member{control::Consensus(rank, ranks)});
      member.inbox.resize(static_cast<size_t>(ranks));
    }
    for (int rank = 0; rank < ranks; ++rank) {
      at(rank).consensus.join({.completed_calls = static_cast<uint64_t>(10 + rank)});
      advance(rank);
    }
  }

  std::vector<Assembly> successors() const {
    std::vector<Assembly> all;
    if (faults_.side != 0 && !is_split_) all.emplace_back(*this).split();
    for (int rank = 0; rank < ranks(); ++rank) {
      if (at(rank).is_dead) continue;
      if (faults_.deaths > 0) all.emplace_back(*this).kill(rank);
      if (!at(rank).outbox.empty()) all.emplace_back(*this).send(rank);
      for (int peer = 0; peer < ranks() && !at(rank).consensus.decision(); ++peer) {
        if (!at(rank).inbox[static_cast<size_t>(peer)].empty()) all.emplace_back(*this).receive(rank, peer);
        if ((at(peer).is_dead || is_cut(rank, peer)) && !at(rank).gone.contains(peer)) {
          all.emplace_back(*this).notice(rank, peer);
        }
      }
    }
    return all;
  }

  // The dead count too: they may have acted on their decision.
  bool is_unanimous() const {
    const std::optional<control::ConsensusValue>* first = nullptr;
    return std::ranges::all_of(members_, [&](const Member& member) {
      const std::optional<control::ConsensusValue>& decision = member.consensus.decision();
      if (decision && !first) first = &decision;
      return !decision || decision == *first;
    });
  }

  // It excludes only ranks that are out of reach, and has the least count of those that it keeps.
  bool is_valid() const {
    return std::ranges::all_of(members_, [&](const Member& member) {
      const std::optional<control::ConsensusValue>& decision = member.consensus.decision();
      if (!decision) return true;
      const auto is_lost = [&](const auto& loss) { return at(loss.first).is_dead || is_split_; };
      return std::ranges::all_of(decision->failed_ranks.all(), is_lost) &&
             decision->failed_ranks.leaves_quorum(ranks()) &&
             decision->completed_calls ==
                 10U + static_cast<unsigned>(decision->failed_ranks.survivors(ranks()).front());
    });
  }

  bool is_settled() const {
    return std::ranges::all_of(members_, [&](const Member& member) {
      return member.is_dead || member.consensus.decision() || !member.gone.leaves_quorum(ranks());
    });
  }

  // A rank's state follows from what it has been told, in order.
  uint64_t identity() const {
    Writer state;
    state.put(is_split_).put(faults_.deaths);
    for (const Member& member : members_) {
      const std::optional<control::ConsensusValue>& decision = member.consensus.decision();
      state.put(member.is_dead).put(decision ? bytes_of({{}, *decision}) : "");
      state.put(member.is_dead || decision ? 0 : member.history).put(member.outbox.size());
      for (const auto& [to, vote] : member.outbox) state.put(to).put(bytes_of(vote));
      for (const std::deque<control::Vote>& votes : member.inbox) {
        state.put(votes.size());
        for (const control::Vote& vote : votes) state.put(bytes_of(vote));
      }
    }
    return fingerprint(state.take());
  }

 private:
  struct Member {
    control::Consensus consensus;
    control::FailedRanks gone{};
    bool is_dead = false;
    uint64_t history = 0;
    std::deque<control::Consensus::Outgoing> outbox{};
    std::vector<std::deque<control::Vote>> inbox{};
  };

  int ranks() const { return static_cast<int>(members_.size()); }
  Member& at(int rank) { return members_[static_cast<size_t>(rank)]; }
  const Member& at(int rank) const { return members_[static_cast<size_t>(rank)]; }
  bool is_cut(int one, int other) const {
    return is_split_ && ((faults_.side >> one ^ faults_.side >> other) & 1) != 0;
  }

  void advance(int rank) {
    Member& member = at(rank);
    std::ranges::copy(member.consensus.advance(member.gone), std::back_inserter(member.outbox));
    if (!member.consensus.decision()) return;
    for (std::deque<control::Vote>& votes : member.inbox) votes.clear();
    for (int peer = 0; peer < ranks(); ++peer) {
      if (peer != rank) member.outbox.push_back({peer, {control::Vote::Kind::kDecision, *member.consensus.decision()}});
    }
  }

  void split() { is_split_ = true; }

  void kill(int rank) {
    --faults_.deaths;
    Member& member = at(rank);
    member.is_dead = true;
    member.outbox.clear();
    for (std::deque<control::Vote>& votes : member.inbox) votes.clear();
  }

  void send(int rank) {
    const auto [to, vote] = at(rank).outbox.front();
    at(rank).outbox.pop_front();
    if (at(to).is_dead || at(to).consensus.decision() || is_cut(rank, to)) return;
    at(to).inbox[static_cast<size_t>(rank)].push_back(vote);
  }

  void receive(int rank, int peer) {
    Member& member = at(rank);
    std::deque<control::Vote>& votes = member.inbox[static_cast<size_t>(peer)];
    const std::string bytes = bytes_of(votes.front());
    votes.pop_front();
    member.history = fingerprint(encode(member.history, peer, bytes));
    Reader reader(bytes);
    member.consensus.on_vote(peer, control::Vote::read(reader, ranks()), member.gone);
    advance(rank);
  }

  void notice(int rank, int peer) {
    Member& member = at(rank);
    for (int other = 0; other < ranks(); ++other) {
      if (other != peer && !(faults_.are_sides_hosts && is_cut(rank, other))) continue;
      member.history = fingerprint(encode(member.history, other));
      member.gone.add(other,
                      is_cut(rank, other) ? control::FailedRanks::Kind::kSilent : control::FailedRanks::Kind::kExited);
    }
    advance(rank);
  }

  Faults faults_;
  bool is_split_ = false;
  std::vector<Member> members_;
};

void explore(int ranks, Assembly::Faults faults) {
  std::vector<Assembly> pending{Assembly(ranks, faults)};
  std::unordered_set<uint64_t> seen;
  size_t ends = 0;
  while (!pending.empty()) {
    const Assembly assembly = std::move(pending.back());
    pending.pop_back();
    ASSERT_TRUE(assembly.is_unanimous());
    ASSERT_TRUE(assembly.is_valid());
    std::vector<Assembly> successors = assembly.successors();
    if (successors.empty()) {
      ASSERT_TRUE(assembly.is_settled());
      ++ends;
    }
    for (Assembly& next : successors) {
      if (seen.insert(next.identity()).second) pending.push_back(std::move(next));
    }
  }
  EXPECT_GT(ends, 0U);
  std::cout << ranks << " ranks: " << seen.size() << " states\n";
}

TEST(Consensus, IsProvedRightWithUpToTwoDeaths) {
  for (const int deaths : {0, 1, 2}) explore(3, {.deaths = deaths});
  explore(4, {.deaths = test::is_full_run() ? 2 : 1});
}

TEST(Consensus, IsProvedRightAcrossAnyPartition) {
  for (const unsigned side : {1U, 2U, 4U}) explore(3, {.side = side});
  for (unsigned side = test::is_full_run() ? 1 : 2; side < 8; ++side) {
    explore(4, {.side = side, .are_sides_hosts = true});
  }
}

TEST(FailedRanks, LeaveAQuorumOfThoseThatMayStillRun) {
  control::FailedRanks failed_ranks;
  for (const int rank : {0, 1, 2}) failed_ranks.add(rank, control::FailedRanks::Kind::kSilent);
  EXPECT_TRUE(failed_ranks.leaves_quorum(7));
  EXPECT_FALSE(failed_ranks.leaves_quorum(6));
  EXPECT_TRUE(failed_ranks.add(1, control::FailedRanks::Kind::kExited));
  EXPECT_FALSE(failed_ranks.add(1, control::FailedRanks::Kind::kSilent));
  EXPECT_TRUE(failed_ranks.leaves_quorum(6));
}

}  // namespace
}  // namespace hccl
