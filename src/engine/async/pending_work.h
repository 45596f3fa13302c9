#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "engine/call/signature.h"
#include "engine/fusion/fusion_vote_state.h"

namespace hccl::engine {

class CommState;
class OpGroup;
class HealthMonitor;
struct Task;

// A snapshot of what this process's unfinished calls and blocked threads wait for, for deadlock detection. Its pointers
// are only identities: the objects may be gone by now.

// Of an OpGroup's calls in one queue and lane, the first stands for the rest.
struct PendingCall {
  enum class Kind : uint8_t { kCollective, kSend, kReceive, kTaggedReceive, kPut, kSignalWait };
  enum class State : uint8_t {
    kNotStarted,  // it waits for an earlier call of this process
    kParked,      // a tagged receive, for which another one polls
    kActive,      // it may go on without any further call, if only to fail
    kStalled,     // only a call of `awaited_peer` can move it
  };
  static constexpr int kAnyPeer = -1;

  const HealthMonitor* rank;
  Kind kind;
  int peer;       // of a transfer; kAnyPeer for a collective
  uint64_t turn;  // in its OrderedQueue; the lowest goes first
  State state = State::kNotStarted;

  // If it is stalled.
  int awaited_peer = kAnyPeer;
  uint64_t stall_id = 0;
  Signature signature{};
  FusionVoteState::Proposal vote{};  // zero unless it is one
};

struct PendingOpGroup {
  const void* id;
  std::vector<PendingCall> calls{};
  std::vector<size_t> predecessors{};  // earlier in the list; it has not started while there are any
  bool has_callback = false;
  // How often a blocking call has published this, each time after a poll. It is 0 on a stream, where every snapshot is
  // made afresh between two polls.
  uint64_t ticks = 0;
};

struct BlockedThread {
  pid_t thread;
  uint64_t wait_id;
  // It goes on when all of these have ended. Nothing if it waits for another thread of this process.
  std::optional<std::vector<size_t>> op_groups;
  std::vector<const HealthMonitor*> held_ranks;  // on which no other thread can make a call meanwhile
};

struct PendingWork {
  // Nothing if the progress thread does not answer within `max_wait`, as when it runs a callback.
  static std::optional<PendingWork> of_this_process(Duration max_wait);

  std::vector<PendingOpGroup> op_groups;
  std::vector<BlockedThread> threads;
};

// While it exists, its thread is blocked in hccl with no deadline. Making one cannot fail.
class BlockedCaller {
 public:
  // For a thread that drives an OpGroup itself, and publishes it.
  BlockedCaller() noexcept : BlockedCaller(Cause{}) {}
  // For the end of a task.
  BlockedCaller(const Task* task, std::span<CommState* const> held) noexcept
      : BlockedCaller(Cause{.task = task, .held = held}) {}
  // For the end of all queued work on a communicator that it holds.
  explicit BlockedCaller(const CommState& drained) noexcept : BlockedCaller(Cause{.drained = &drained}) {}
  // For another thread of this process, until `is_waiting` is false. That is asked on any thread, and outlives this.
  explicit BlockedCaller(const std::function<bool()>& is_waiting) noexcept
      : BlockedCaller(Cause{.is_waiting = &is_waiting}) {}
  ~BlockedCaller();
  BlockedCaller(const BlockedCaller&) = delete;
  BlockedCaller& operator=(const BlockedCaller&) = delete;

  // The thread calls this after a watchdog tick.
  void publish(const OpGroup& op_group) noexcept;

 private:
  friend struct PendingWork;
  struct List;
  struct Copy;
  struct Cause {
    const Task* task = nullptr;
    std::span<CommState* const> held{};
    const CommState* drained = nullptr;
    const std::function<bool()>* is_waiting = nullptr;
  };

  explicit BlockedCaller(const Cause& cause) noexcept;
  static std::vector<Copy> copy_all();

  // Once it is in the list, these change only under the list's mutex. Its own thread alone writes op_group_.
  Cause cause_;
  pid_t thread_;
  uint64_t wait_id_ = 0;
  std::optional<PendingOpGroup> op_group_;
  List* list_ = nullptr;  // null if there was no memory for it
  BlockedCaller* previous_ = nullptr;
  BlockedCaller* next_ = nullptr;
};

}  // namespace hccl::engine
