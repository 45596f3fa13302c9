#pragma once

#include <condition_variable>

#include "base/mutex.h"
#include "control/bootstrap/peer_table.h"
#include "control/bus/control_bus.h"

namespace hccl::profile {

struct ClockQuery {
  static constexpr auto kType = control::MessageType::kClockQuery;
  Timestamp asked;
  bool needs_offset;  // in the last round
};

struct ClockReply {
  static constexpr auto kType = control::MessageType::kClockReply;
  Timestamp asked;
  Timestamp answered;
  Duration offset;  // of the answering rank's clock from rank 0's
};

// Measures the offset of this rank's clock from rank 0's, when a trace needs it. Each rank queries its predecessor on
// the ring that init has connected, whose control thread replies whatever its program is doing.
//
// As in Cristian's algorithm, each round trip bounds the difference between the two clocks. The last reply waits until
// the predecessor knows its own offset, so the offsets add up along the ring.
class ClockAlignment final : public control::ControlBus::Observer {
 public:
  ClockAlignment(int rank, int previous_rank, const control::PeerTable& peer_table, control::ControlBus& bus);
  ~ClockAlignment() override;
  ClockAlignment(const ClockAlignment&) = delete;
  ClockAlignment& operator=(const ClockAlignment&) = delete;

  // Starts a measurement, unless the last is recent. Clocks drift.
  void refresh();
  // Waits briefly for the first measurement. False if there is none by then.
  bool await_first();

  // What to add to this process's times. The largest communicator that has measured decides, so that all traces agree.
  static Duration offset();

  void on_peer_closed(int peer) override;

 private:
  // Bounds on how far the previous rank's clock is ahead of this one's.
  struct Measurement {
    int rounds = 0;
    Duration min_ahead = Duration::min();
    Duration max_ahead = Duration::max();
  };

  void on_query(int peer, const ClockQuery& query);
  void on_reply(int peer, const ClockReply& reply);

  void refresh_locked() REQUIRES(mutex_);
  void send_query() REQUIRES(mutex_);
  void send_reply(int peer, Timestamp asked) REQUIRES(mutex_);
  void publish(Duration offset) REQUIRES(mutex_);

  bool is_first_;
  int previous_rank_;
  bool shares_machine_with_previous_;
  int ranks_;
  control::ControlBus& bus_;

  Mutex mutex_;
  std::condition_variable measured_;
  std::optional<Duration> offset_ GUARDED_BY(mutex_);
  std::optional<Measurement> measurement_ GUARDED_BY(mutex_);
  Timestamp started_ GUARDED_BY(mutex_);
  bool is_cut_off_ GUARDED_BY(mutex_) = false;
  std::map<int, Timestamp> unanswered_ GUARDED_BY(mutex_);  // last-round queries that wait for this rank's offset
};

}  // namespace hccl::profile
