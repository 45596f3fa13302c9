#pragma once

#include <condition_variable>

#include "control/switchboard.h"
#include "engine/supervisor.h"

namespace hccl {

// Measures how far this rank's clock is from rank 0's, when a trace needs that. Each rank asks its parent in a tree,
// whose control thread answers whatever its program is doing.
class ClockAlignment final : public Switchboard::Observer {
 public:
  ClockAlignment(int rank, const Roster& roster, Switchboard& switchboard, const Supervisor& supervisor);

  // Starts a measurement, unless the last is recent. Clocks drift.
  void refresh();
  // False if the first has not ended soon.
  bool await_first();

  // What to add to this process's times. Its largest communicator that has measured decides, so that all agree.
  static Duration offset();

  void on_note(int peer, Note kind, Reader rest) override;

 private:
  // The parent's clock is ahead by at least `least`, and at most `most`.
  struct Measurement {
    int rounds = 0;
    Duration least = Duration::min();
    Duration most = Duration::max();
  };

  // These need the lock.
  void refresh_locked();
  void ask();
  void hear_answer(Reader& note);
  void answer(int peer, Time asked);
  void publish(Duration offset);

  int parent_;  // rank 0 has none
  const Roster& roster_;
  bool shares_clock_with_parent_;
  Switchboard& switchboard_;
  const Supervisor& supervisor_;

  std::mutex mutex_;
  std::condition_variable measured_;
  std::optional<Duration> offset_;
  std::optional<Measurement> measurement_;
  Time started_;
  std::map<int, Time> unanswered_;  // until there is an offset to give
};

}  // namespace hccl
