#include "control/recovery/membership.h"

#include "base/log.h"

namespace hccl::control {
namespace {

std::string_view describe_loss(FailedRanks::Kind kind) {
  switch (kind) {
    case FailedRanks::Kind::kExited: return "has exited or was killed";
    case FailedRanks::Kind::kSilent: return "is on a host that has fallen silent";
    case FailedRanks::Kind::kRefusing: return "refuses connections, so it has exited or is behind a firewall";
    case FailedRanks::Kind::kLeft: break;
  }
  return "has exited or left the communicator";
}

}  // namespace

Membership::Membership(int rank, const PeerTable& peer_table, std::vector<int> ring, ControlBus& bus,
                       NoticeDispatcher& notices)
    : rank_(rank),
      peer_table_(peer_table),
      ring_(std::move(ring)),
      bus_(bus),
      peer_states_(bus.peer_states()),
      notices_(notices) {
  bus.add_observer(*this);
  bus.on<LostRanks>([this](int /*peer*/, const LostRanks& message) {
    peer_states_.record_loss_report();
    learn(message.ranks);
  });
}

void Membership::report_exits_after_failure() {
  UniqueLock lock(mutex_);
  if (unreported_exits_.empty() || !bus_.has_broadcast(MessageType::kFailure)) return;
  FailedRanks failed_ranks = peer_states_.lost();
  const FailedRanks left = peer_states_.left();
  const std::vector<int> exits = std::exchange(unreported_exits_, {});
  for (const int rank : exits) {
    failed_ranks.add(rank, left.all().at(rank));
    post_loss(rank, FailedRanks::Kind::kExited);
  }
  lock.unlock();
  bus_.broadcast_sticky(LostRanks{failed_ranks});
}

void Membership::on_peer_exit(int peer, PeerExit how) {
  if (!is_orderly(how)) return on_peer_given_up(peer, how);
  if (how != PeerExit::kExited || peer_states_.lost().contains(peer)) return;
  const LockGuard lock(mutex_);
  unreported_exits_.push_back(peer);
}

void Membership::on_peer_given_up(int peer, PeerExit how) {
  const bool may_be_fenced = how == PeerExit::kRefusing || how == PeerExit::kSilent;
  if (may_be_fenced && peer_states_.lost().contains(peer)) return;
  const int host = peer_table_.address_of(peer).host;
  const bool is_here = host == peer_table_.address_of(rank_).host;
  FailedRanks::Kind kind = how == PeerExit::kSilent     ? FailedRanks::Kind::kSilent
                           : how == PeerExit::kRefusing ? FailedRanks::Kind::kRefusing
                                                        : FailedRanks::Kind::kExited;
  if (how == PeerExit::kUnreachable) {
    // The peer may still be running. Over TCP a firewall may have refused the connection, and if other ranks have moved
    // to a successor communicator, this peer may have too.
    const FailedRanks left = peer_states_.left();
    if (!peer_table_.share_memory(rank_, peer) || left.count_of(FailedRanks::Kind::kLeft) > 0) {
      kind = FailedRanks::Kind::kLeft;
    }
    if (!left.all().empty()) return peer_states_.add_left(peer, kind);  // it has probably left like the others
  }
  FailedRanks failed_ranks;
  for (int rank = 0; rank < peer_table_.size(); ++rank) {
    if (rank == peer || (kind == FailedRanks::Kind::kSilent && !is_here && peer_table_.address_of(rank).host == host)) {
      failed_ranks.add(rank, kind);
    }
  }
  learn(failed_ranks);
}

void Membership::learn(const FailedRanks& failed_ranks) {
  if (failed_ranks.contains(rank_)) return;  // the sender is on the other side of a partition
  const FailedRanks before = peer_states_.lost();
  const bool has_grown = peer_states_.add_lost(failed_ranks);
  if (!has_grown) return;
  const FailedRanks lost = peer_states_.lost();
  bus_.broadcast_sticky(LostRanks{lost});

  for (const auto& [rank, kind] : lost.all()) {
    // An exited rank is not fenced: its last messages may be in flight, and its sockets close by themselves.
    if (kind == FailedRanks::Kind::kExited) peer_states_.expect_exit(rank);
    if (before.contains(rank)) continue;
    post_loss(rank, kind);
    if (kind == FailedRanks::Kind::kSilent) bus_.fence(rank, PeerExit::kSilent);
    if (kind == FailedRanks::Kind::kRefusing) bus_.fence(rank, PeerExit::kRefusing);
  }
  close_ring();
}

void Membership::post_loss(int rank, FailedRanks::Kind kind) {
  notices_.post(hcclNoticeRankLost, rank, fmt::format("{} {}", peer_table_.describe(rank), describe_loss(kind)));
}

std::optional<int> Membership::close_ring() {
  const FailedRanks gone = peer_states_.gone();
  const int next = *std::ranges::find_if(ring_, [&](int rank) { return !gone.contains(rank); });
  return next == rank_ || bus_.connect(next) ? std::nullopt : std::optional(next);
}

// After a Disconnect, only this tick closes the gap in the ring, since the other ranks usually leave soon too.
void Membership::on_tick() {
  report_exits_after_failure();
  const std::optional<int> unreached = close_ring();
  if (!unreached || peer_states_.lost().all().empty()) return;
  // Giving up a rank that refuses takes a while. If a whole host's ranks have died, those waits should overlap.
  for (const int rank : ring_) {
    const bool is_on_same_host = peer_table_.address_of(rank).host == peer_table_.address_of(*unreached).host;
    if (is_on_same_host && rank != rank_ && !peer_table_.share_memory(rank_, rank)) bus_.connect(rank);
  }
}

void Membership::report_link(hcclNotice_t kind, int peer, std::string_view what) {
  if (peer_states_.left().contains(peer)) return;
  const std::string text = fmt::format("the link from rank {} to {} {}", rank_, peer_table_.describe(peer), what);
  log({LogLevel::kWarn, kLogNet}, "{}", text);
  notices_.post(kind, peer, text);
}

void Membership::on_link_down(int peer, std::string_view how) {
  report_link(hcclNoticeLinkDown, peer, fmt::format("is down: {}", how));
}

void Membership::on_link_restored(int peer) { report_link(hcclNoticeLinkRestored, peer, "is restored"); }

}  // namespace hccl::control
