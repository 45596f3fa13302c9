#include "control/recovery/consensus.h"

#include <algorithm>
#include <utility>

namespace hccl::control {

void ConsensusValue::merge(const ConsensusValue& other) {
  failed_ranks.merge(other.failed_ranks);
  completed_calls = std::min(completed_calls, other.completed_calls);
  min_ranks = std::max(min_ranks, other.min_ranks);
  is_ready = is_ready && other.is_ready;
  first_seq = std::max(first_seq, other.first_seq);
  detours.insert(other.detours.begin(), other.detours.end());
}

void Vote::write(Writer& writer) const {
  value.failed_ranks.write(writer.put(kind).put(proposer));
  writer.put(value.completed_calls).put(value.min_ranks).put(static_cast<uint8_t>(value.is_ready)).put(value.first_seq);
  for (const auto& [one, other] : value.detours) writer.put(one).put(other);
}

Vote Vote::read(Reader& reader, int ranks) {
  Vote vote{reader.get<Kind>()};
  if (vote.kind > Kind::kDecision) throw Malformed();
  vote.proposer = reader.get<int32_t>();
  vote.value = {FailedRanks::read(reader, ranks), reader.get<uint64_t>(), reader.get<int32_t>(),
                reader.get<uint8_t>() != 0, reader.get<uint64_t>()};
  while (!reader.at_end()) {
    const std::pair pair{reader.get<int>(), reader.get<int>()};
    if (pair.first < 0 || pair.first > pair.second || pair.second >= ranks) throw Malformed();
    vote.value.detours.insert(pair);
  }
  return vote;
}

void Consensus::join(const ConsensusValue& own) {
  if (!report_) report_ = Vote{Vote::Kind::kReport, own};
}

int Consensus::coordinator(const FailedRanks& gone) const {
  int rank = 0;
  while (rank != rank_ && gone.contains(rank)) ++rank;
  return rank;
}

void Consensus::on_vote(int peer, const Vote& vote, const FailedRanks& gone) {
  switch (vote.kind) {
    case Vote::Kind::kReport: reports_.insert_or_assign(peer, vote); break;
    case Vote::Kind::kProposal:
      // By reporting to a later coordinator, this rank has promised not to ack an earlier one.
      if (peer != reported_to_ || gone.contains(peer)) break;
      report_ = Vote{Vote::Kind::kReport, vote.value, peer};
      owes_ack_ = true;
      break;
    case Vote::Kind::kAck: acks_.insert(peer); break;
    case Vote::Kind::kDecision: decision_ = decision_.value_or(vote.value); break;
  }
}

std::vector<int> Consensus::awaited(const FailedRanks& gone) const {
  if (!report_ || decision_) return {};
  if (const int leader = coordinator(gone); leader != rank_) return {leader};
  std::vector<int> ranks = gone.survivors(ranks_);
  std::erase_if(ranks, [&](int rank) {
    return rank == rank_ || (report_->proposer == rank_ ? acks_.contains(rank) : reports_.contains(rank));
  });
  return ranks;
}

void Consensus::coordinate(const FailedRanks& gone, std::vector<Outgoing>& outgoing) {
  if (!gone.leaves_quorum(ranks_) || !awaited(gone).empty()) return;
  if (report_->proposer != rank_) {
    Vote newest = *report_;
    ConsensusValue merged = report_->value;
    merged.failed_ranks.merge(gone);
    for (const auto& [peer, report] : reports_) {
      if (report.proposer > newest.proposer) newest = report;
      if (!gone.contains(peer)) merged.merge(report.value);
    }
    report_ = Vote{Vote::Kind::kReport, newest.proposer < 0 ? merged : newest.value, rank_};
    for (const int peer : awaited(gone)) outgoing.push_back({peer, {Vote::Kind::kProposal, report_->value}});
  }
  if (awaited(gone).empty()) decision_ = report_->value;
}

std::vector<Consensus::Outgoing> Consensus::advance(const FailedRanks& gone) {
  std::vector<Outgoing> outgoing;
  if (!report_ || decision_) return outgoing;
  if (owes_ack_) outgoing.push_back({reported_to_, {Vote::Kind::kAck}});
  owes_ack_ = false;
  const int leader = coordinator(gone);
  if (reported_to_ != leader && leader != rank_) outgoing.push_back({leader, *report_});
  reported_to_ = leader;
  if (leader == rank_) coordinate(gone, outgoing);
  return outgoing;
}

}  // namespace hccl::control
