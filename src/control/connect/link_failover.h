#pragma once

#include <map>

#include "control/connect/tcp_rail_setup.h"
#include "platform/link/failover_transport.h"

namespace hccl::control {

struct LinkSuspend {
  static constexpr auto kType = MessageType::kLinkSuspend;
  platform::Lane lane;
  platform::FailoverLink::ResumePoint resume_point;
  bool may_fall_back;
};

struct LinkResume {
  static constexpr auto kType = MessageType::kLinkResume;
  platform::Lane lane;
  bool is_on_tcp;  // or else on the path of the latest round
};

// From a rank that is leaving. The peer may be waiting for an acknowledgement that was lost, and will not be repeated.
struct LinkReceipt {
  static constexpr auto kType = MessageType::kLinkReceipt;
  platform::Lane lane;
  uint64_t taken;
};

// The control side of failover: the two ends of a lane agree on where to resume, and on what. platform::FailoverLink is
// the data side, which counts and replays the messages. This runs on the control thread, with no lock.
//
//   kOpen       Data flows. A path error, or the peer's LinkSuspend, suspends the lane.
//   kSuspended  This end has sent LinkSuspend with its ResumePoint, and waits for the peer's.
//   kAgreed     This end has both ResumePoints. The leader (the lower rank) chooses how to go on and sends LinkResume,
//               which takes both ends back to kOpen.
//
// The leader chooses a new path if it has one, and else TCP if both ends may fall back. They may not if HCCL_TRANSPORTS
// rules TCP out, or if the transport forbids it. The lane then stays in kAgreed until a new path works, and fails when
// a round of negotiation fails after the timeout.
//
// Failback: while the lane has fewer rails than at first, the leader starts such rounds with backoff. When one gives a
// path with more rails than the present one, the leader suspends the lane and resumes on that path.
class LinkFailover {
 public:
  struct Resources {
    LaneBus& bus;
    const PeerRoutes& peer_routes;
    TransportTable& transports;
    TcpRailSetup& tcp_rail_setup;
    TcpReconnector::Observer& observer;
    std::function<void(LaneKey)> start_round;  // does nothing while one is running
    bool may_use_tcp;
    Duration timeout;  // how long a lane may stay without a path
  };

  explicit LinkFailover(Resources resources);

  // Attaches the lane's first path, and watches the lane from then on.
  void watch(LaneKey key, platform::FailoverTransport& transport);
  bool is_watching(LaneKey key) const { return lanes_.contains(key); }

  // The outcomes of a later round.
  void on_path_ready(LaneKey key);
  void on_path_declined(LaneKey key, const Error& reason);

  // Called when this rank leaves. Only the first call has an effect.
  void send_receipts();
  void on_peer_closed(int peer);
  void add_waits(net::Poller& poller) const;
  void advance();

 private:
  enum class Stage : uint8_t { kOpen, kSuspended, kAgreed };

  struct LaneState {
    platform::FailoverTransport& transport;
    platform::FailoverLink& link;
    size_t max_rails;
    Stage stage = Stage::kOpen;
    Time suspended_at{};
    bool both_may_fall_back = false;
    bool is_reported_down = false;
    std::unique_ptr<platform::Path> replacement{};
    Time next_retry = Time::max();
    Duration pause{};
  };

  void on_suspend(LaneKey key, const LinkSuspend& message);
  void on_resume(LaneKey key, const LinkResume& message);
  void on_receipt(LaneKey key, const LinkReceipt& message);
  // Throws Malformed for a lane that is not watched.
  LaneState& state_of(LaneKey key);

  bool leads(LaneKey key) const { return resources_.peer_routes.leads(key.first); }
  bool may_fall_back(const LaneState& state) const { return resources_.may_use_tcp && state.transport.may_fall_back(); }
  void suspend(LaneKey key, LaneState& state, std::string_view why);
  void choose_how_to_resume(LaneKey key, LaneState& state);
  void resume(LaneKey key, LaneState& state, bool is_on_tcp);
  void schedule_retry(LaneKey key, LaneState& state) const;

  Resources resources_;
  std::map<LaneKey, LaneState> lanes_;
  bool has_sent_receipts_ = false;
};

}  // namespace hccl::control
