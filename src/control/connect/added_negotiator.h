#pragma once

#include <list>
#include <map>

#include "control/bus/messages.h"
#include "control/connect/peer_routes.h"
#include "control/connect/transport_table.h"
#include "net/poller.h"

namespace hccl::control {

// Link negotiation for added (plug-in) transports. It tries those that both ends allow, one at a time, in the leader's
// order. It runs on the control thread. For each candidate, both ends go through the same stages:
//
//   kOffered    offer() has run, and kAddedOffer is sent
//   kAccepted   accept() has taken the peer's offer, and is_ready() is polled
//   kReady      kAddedReady is sent; the peer's kAddedReady ends the negotiation (kOver)
//   kDeclined   a step has thrown, and kAddedDeclined is sent; the peer's kAddedDropped or kAddedDeclined answers it
//
// An end that has sent kAddedReady no longer declines, and one that declines waits for the answer. So both ends move on
// to the same next candidate.
class AddedNegotiator {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void on_agreed(LaneKey key, platform::Transport& transport) = 0;
    // `refusals` says why each was declined, and is empty if there was none to try.
    virtual void on_none_agreed(LaneKey key, std::span<const std::string> refusals) = 0;
  };

  AddedNegotiator(const PeerRoutes& peer_routes, TransportTable& transports, const SendFn& send, Observer& observer)
      : peer_routes_(peer_routes), transports_(transports), send_(send), observer_(observer) {}

  // Either end may call this, or both. Only the first call for a lane has an effect.
  void start(LaneKey key);

  static bool handles(MessageType kind) { return kind >= MessageType::kAddedOffer; }
  void on_message(LaneKey key, MessageType kind, Reader& message);
  void on_peer_exit(int peer);
  void add_waits(net::Poller& poller) const;
  void advance();

 private:
  enum class Stage : uint8_t { kOffered, kAccepted, kReady, kDeclined, kOver };

  struct Negotiation {
    platform::AddedTransport& candidate() const { return *candidates.front(); }

    std::list<platform::AddedTransport*> candidates;
    std::vector<std::string> refusals{};
    Stage stage = Stage::kOver;
    bool peer_is_ready = false;
  };

  std::list<platform::AddedTransport*> in_common_with(int peer) const;
  void try_candidate(LaneKey key, Negotiation& negotiation);
  // Runs one of the candidate's steps, which may decline.
  void attempt(LaneKey key, Negotiation& negotiation, const std::function<void()>& step);
  void record_refusal(LaneKey key, Negotiation& negotiation, int decliner, const Error& reason) const;
  void drop_candidate(LaneKey key, Negotiation& negotiation);
  void conclude(LaneKey key, Negotiation& negotiation);

  const PeerRoutes& peer_routes_;
  TransportTable& transports_;
  const SendFn& send_;
  Observer& observer_;
  std::map<LaneKey, Negotiation> negotiations_;
};

}  // namespace hccl::control
