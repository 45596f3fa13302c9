#pragma once

#include <optional>
#include <set>

#include "control/bus/failed_ranks.h"
#include "topology/graph.h"

namespace hccl::control {

// The value of a consensus. Each rank contributes one, and the decision is their merge().
struct ConsensusValue {
  void merge(const ConsensusValue& other);
  bool operator==(const ConsensusValue&) const = default;

  FailedRanks failed_ranks{};

  // For recovery.
  uint64_t completed_calls = 0;  // merged by minimum
  int32_t min_ranks = 1;         // merged by maximum
  bool is_ready = false;         // merged by AND

  // For new plans.
  uint64_t first_seq = 0;  // merged by maximum
  topology::Graph::Detours detours{};
};

struct Vote {
  enum class Kind : uint8_t { kReport, kProposal, kAck, kDecision };

  void write(Writer& writer) const;
  static Vote read(Reader& reader, int ranks);
  bool operator==(const Vote&) const = default;

  Kind kind;
  ConsensusValue value{};
  int32_t proposer = -1;  // in a report: the coordinator that proposed `value`, if this rank has acked a proposal
};

// One rank's state in a fault-tolerant consensus with a rotating coordinator. It does the job of ULFM's MPI_Comm_agree,
// and is where the survivors agree on which ranks are dead. It resembles single-decree Paxos, with the coordinator's
// rank as the proposal number. This is a pure state machine: it does no I/O, reads no clock and has no lock.
// ConsensusLog carries its votes, and Membership is its failure detector.
//
// The coordinator is the lowest rank that is not gone.
//
//   every other rank                      coordinator
//   kReport(value, proposer)     ->       waits for a report from every rank that is not gone
//                                <-       kProposal(the newest proposal in the reports, or else their merged values)
//   kAck                         ->       waits for an ack from every rank that is not gone
//                                <-       kDecision, which ConsensusLog floods
//
// When the coordinator is gone, each rank reports to the next one. Three rules keep the decision unique:
//   - A rank acks only the coordinator that it last reported to, so a report is a promise to ignore earlier ones.
//   - A rank that has acked a proposal reports that proposal from then on, and a new coordinator proposes the newest
//     one again. So a decision stands even if all who knew it have died.
//   - A coordinator neither proposes nor decides without a quorum (FailedRanks::leaves_quorum()).
class Consensus {
 public:
  struct Outgoing {
    int to;
    Vote vote;
  };

  Consensus(int rank, int ranks) : rank_(rank), ranks_(ranks) {}

  // Contributes this rank's value. Votes may arrive before this.
  void join(const ConsensusValue& own);
  void on_vote(int peer, const Vote& vote, const FailedRanks& gone);
  // Call this after join() or on_vote(), and whenever more ranks are gone. It returns the votes to send. The caller
  // must broadcast a decision before acting on it.
  std::vector<Outgoing> advance(const FailedRanks& gone);

  const std::optional<ConsensusValue>& decision() const { return decision_; }
  // The ranks that must vote, or be found gone, before this rank can go on.
  std::vector<int> awaited(const FailedRanks& gone) const;

  bool operator==(const Consensus&) const = default;

 private:
  int coordinator(const FailedRanks& gone) const;
  void coordinate(const FailedRanks& gone, std::vector<Outgoing>& outgoing);

  int rank_;
  int ranks_;
  std::optional<Vote> report_;  // set by join(), and replaced by each proposal that this rank acks or makes
  int reported_to_ = -1;
  bool owes_ack_ = false;
  std::map<int, Vote> reports_;
  std::set<int> acks_;
  std::optional<ConsensusValue> decision_;
};

}  // namespace hccl::control
