#pragma once

#include <condition_variable>

#include "base/deadline.h"
#include "base/mutex.h"
#include "control/recovery/consensus_log.h"

namespace hccl::control {

struct GrowId {
  static constexpr auto kType = MessageType::kGrowId;
  uint64_t session_tag;
  hcclUniqueId id;
};

// Carries a message of OobViaControl's.
struct OobEnvelope {
  static constexpr auto kType = MessageType::kOobEnvelope;
  uint64_t session_tag;
  std::string bytes;
};

// The control-plane side of recovery, shrink and grow. It uses only control connections, which still work when
// collectives no longer do. It offers three things:
//
//   agree()                      a blocking Consensus, chiefly on the failed ranks
//   send_oob(), receive_oob()    the messages with which OobViaControl bootstraps the next communicator
//   publish_grow_id()            a broadcast of the unique id that a grow uses
//
// hcclCommRecover (recover() in comm/rebootstrap.cpp) fails the old communicator on all ranks, and then alternates
// between agree() and a bootstrap among the decided survivors. It ends when a decision has the same survivors as the
// one before, and says that all of them have the new communicator.
//
// Callers block on changed_, while the control thread takes in the messages and advances the consensus. mutex_ is taken
// before the locks of the bus and of the NoticeDispatcher.
class RecoveryService final : public ControlBus::Observer {
 public:
  struct Decision {
    uint64_t number;
    ConsensusValue value;
  };

  RecoveryService(int rank, const PeerTable& peer_table, ControlBus& bus, Membership& membership);

  // Joins the next consensus instance, or after an exception the same one again, and waits for its decision. Throws if
  // there is no quorum, or if the deadline passes.
  Decision agree(ConsensusValue own, const Deadline& deadline);

  int rank() const { return rank_; }
  FailedRanks gone() const { return membership_.gone(); }
  void throw_if_among(const FailedRanks& gone, int rank) const;
  void connect(std::span<const int> ranks);

  // Returns the tag of the next bootstrap for this purpose. Ranks that take part in each of them get the same tag.
  uint64_t next_session_tag(std::string_view purpose);
  uint64_t peek_session_tag(std::string_view purpose);

  // Floods the id of a grow's bootstrap root to all ranks. Returns false if the session tag already has an id.
  bool publish_grow_id(uint64_t session_tag, const hcclUniqueId& id);
  hcclUniqueId await_grow_id(uint64_t session_tag, const Deadline& deadline);

  // A message is queued under its session tag until receive_oob() takes it.
  struct OobMessage {
    int sender;
    Time arrival;
    std::string bytes;
  };
  using OobMessages = std::vector<OobMessage>;
  void send_oob(uint64_t session_tag, std::span<const int> ranks, std::string_view message);
  // If none is queued, it waits until `until`. It may return earlier with none, for example when a rank is lost.
  OobMessages receive_oob(uint64_t session_tag, Time until);

  void on_view_change() override;

 private:
  using Log = ConsensusLog<MessageType::kRecoveryVote>;

  void on_vote(int peer, const Log::Message& message);
  void on_oob(int peer, OobEnvelope envelope);
  void throw_without_quorum(const FailedRanks& gone) const;

  int rank_;
  const PeerTable& peer_table_;
  ControlBus& bus_;
  Membership& membership_;

  Mutex mutex_;
  std::condition_variable changed_;
  Log consensus_log_ GUARDED_BY(mutex_);
  uint64_t next_instance_ GUARDED_BY(mutex_) = 0;
  std::map<std::string, uint64_t, std::less<>> session_counts_ GUARDED_BY(mutex_);
  std::map<uint64_t, hcclUniqueId> grow_ids_ GUARDED_BY(mutex_);
  std::map<uint64_t, OobMessages> oob_messages_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
