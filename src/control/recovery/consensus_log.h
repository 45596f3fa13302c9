#pragma once

#include "control/recovery/consensus.h"
#include "control/recovery/membership.h"

namespace hccl::control {

// A numbered series of Consensus instances, whose votes it sends over the control connections as messages of type
// `Type`. Every rank that learns a decision broadcasts it, so it floods to all. The owner serialises access: there is
// no lock.
template <MessageType Type>
class ConsensusLog {
 public:
  struct Message {
    static constexpr auto kType = Type;
    uint64_t instance;
    Vote vote;
  };

  ConsensusLog(ControlBus& bus, Membership& membership) : bus_(bus), membership_(membership) {}

  Consensus& operator[](uint64_t instance) {
    return all_.try_emplace(instance, bus_.rank(), bus_.ranks()).first->second;
  }

  // On the control thread.
  void on_vote(int peer, const Message& message) {
    membership_.learn(message.vote.value.failed_ranks);
    (*this)[message.instance].on_vote(peer, message.vote, membership_.gone());
    advance();
  }

  // Call this after joining an instance, and whenever more ranks are gone.
  void advance() {
    for (auto next = all_.lower_bound(next_to_broadcast_); next != all_.end(); ++next) {
      auto& [instance, consensus] = *next;
      const FailedRanks gone = membership_.gone();
      for (const auto& [peer, vote] : consensus.advance(gone)) bus_.post(peer, Message{instance, vote});
      for (const int peer : consensus.awaited(gone)) bus_.connect(peer);
      if (!consensus.decision()) continue;
      bus_.broadcast_sticky(Message{instance, {Vote::Kind::kDecision, *consensus.decision()}});
      next_to_broadcast_ = instance + 1;
    }
  }

 private:
  ControlBus& bus_;
  Membership& membership_;
  std::map<uint64_t, Consensus> all_;
  uint64_t next_to_broadcast_ = 0;
};

}  // namespace hccl::control
