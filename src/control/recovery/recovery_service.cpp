#include "control/recovery/recovery_service.h"

#include "base/text.h"

namespace hccl::control {
namespace {

// Once a host has fallen silent, a rank that waits this long connects to every host that could supply the next
// coordinator. The timeouts of silent hosts then overlap.
constexpr Duration kConnectToSuccessorsAfter = std::chrono::seconds(1);

}  // namespace

RecoveryService::RecoveryService(int rank, const PeerTable& peer_table, ControlBus& bus, Membership& membership)
    : rank_(rank), peer_table_(peer_table), bus_(bus), membership_(membership), consensus_log_(bus, membership) {
  bus.add_observer(*this);
  bus.on<Log::Message>(std::bind_front(&RecoveryService::on_vote, this));
  bus.on<OobEnvelope>(std::bind_front(&RecoveryService::on_oob, this));
  bus.on<GrowId>([this](int /*peer*/, const GrowId& message) { publish_grow_id(message.session_tag, message.id); });
}

void RecoveryService::throw_without_quorum(const FailedRanks& gone) const {
  if (gone.leaves_quorum(peer_table_.size())) return;
  std::vector<int> others;
  for (const auto& [rank, kind] : gone.all()) {
    if (kind != FailedRanks::Kind::kExited) others.push_back(rank);
  }
  throw Error(hcclRemoteError,
              "this side has no majority: {} can be reached, while {} may be going on elsewhere; end this process, or "
              "use hcclCommShrink if they are known to be dead",
              list_ranks(gone.survivors(peer_table_.size())), list_ranks(others));
}

RecoveryService::Decision RecoveryService::agree(ConsensusValue own, const Deadline& deadline) {
  const Time start = Clock::now();
  membership_.report_exits_after_failure();
  own.failed_ranks = membership_.gone();
  UniqueLock lock(mutex_);
  Consensus& current = consensus_log_[next_instance_];
  current.join(own);
  consensus_log_.advance();
  while (!current.decision()) {
    const FailedRanks gone = membership_.gone();
    throw_without_quorum(gone);
    const std::vector<int> awaited = current.awaited(gone);
    if (Clock::now() >= deadline.expiry && !awaited.empty()) {
      throw Error(
          hcclRemoteError,
          "recovery waits for {}{}; call hcclCommRecover on every rank that lives, or raise HCCL_CONNECT_TIMEOUT",
          list_ranks(awaited), awaited.front() < rank_ ? ", which coordinates it and may wait for others" : "");
    }
    for (int lower = 0; lower < rank_ && Clock::now() - start > kConnectToSuccessorsAfter; ++lower) {
      const bool is_first_on_its_host = peer_table_.address_of(lower).host == lower;
      if (is_first_on_its_host && gone.count_of(FailedRanks::Kind::kSilent) > 0) bus_.connect(lower);
    }
    lock.unlock();
    const Time next_poll = deadline.check_and_next_poll();
    lock.lock();
    if (!current.decision()) changed_.wait_until(lock, next_poll);
    consensus_log_.advance();  // in case the control thread has failed to, for lack of memory
  }
  return {next_instance_++, *current.decision()};
}

void RecoveryService::throw_if_among(const FailedRanks& gone, int rank) const {
  if (gone.contains(rank)) {
    throw Error(hcclRemoteError, "{} is gone; shrink or recover without it", peer_table_.describe(rank));
  }
}

void RecoveryService::connect(std::span<const int> ranks) {
  for (const int rank : ranks) bus_.connect(rank);
}

uint64_t RecoveryService::peek_session_tag(std::string_view purpose) {
  const LockGuard lock(mutex_);
  return fingerprint(encode(purpose, session_counts_[std::string(purpose)]));
}

uint64_t RecoveryService::next_session_tag(std::string_view purpose) {
  const LockGuard lock(mutex_);
  return fingerprint(encode(purpose, session_counts_[std::string(purpose)]++));
}

bool RecoveryService::publish_grow_id(uint64_t session_tag, const hcclUniqueId& id) {
  const LockGuard lock(mutex_);
  if (!grow_ids_.emplace(session_tag, id).second) return false;
  bus_.broadcast_sticky(GrowId{session_tag, id});
  changed_.notify_all();
  return true;
}

hcclUniqueId RecoveryService::await_grow_id(uint64_t session_tag, const Deadline& deadline) {
  do {
    const Time next_poll = deadline.check_and_next_poll();
    UniqueLock lock(mutex_);
    if (changed_.wait_until(lock, next_poll, [&]() REQUIRES(mutex_) { return grow_ids_.contains(session_tag); })) {
      return grow_ids_.at(session_tag);
    }
  } while (Clock::now() < deadline.expiry);
  throw Error(hcclInvalidUsage, "no rank has called hcclCommGetUniqueId in time; one must, before each grow");
}

void RecoveryService::send_oob(uint64_t session_tag, std::span<const int> ranks, std::string_view message) {
  for (const int rank : ranks) bus_.post(rank, OobEnvelope{session_tag, std::string(message)});
}

RecoveryService::OobMessages RecoveryService::receive_oob(uint64_t session_tag, Time until) {
  UniqueLock lock(mutex_);
  if (!oob_messages_.contains(session_tag) && until > Clock::now()) changed_.wait_until(lock, until);
  auto node = oob_messages_.extract(session_tag);
  return node ? std::move(node.mapped()) : OobMessages();
}

void RecoveryService::on_oob(int peer, OobEnvelope envelope) {
  const LockGuard lock(mutex_);
  oob_messages_[envelope.session_tag].push_back({peer, Clock::now(), std::move(envelope.bytes)});
  changed_.notify_all();
}

void RecoveryService::on_vote(int peer, const Log::Message& message) {
  const LockGuard lock(mutex_);
  consensus_log_.on_vote(peer, message);
  changed_.notify_all();
}

void RecoveryService::on_view_change() {
  const LockGuard lock(mutex_);
  consensus_log_.advance();
  changed_.notify_all();
}

}  // namespace hccl::control
