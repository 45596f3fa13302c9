#pragma once

#include <functional>
#include <span>

#include "base/small_vector.h"
#include "engine/exec/operation.h"
#include "engine/exec/turn_queue.h"

namespace hccl::engine {

// Operations that advance together: those of a group or a graph, or one call. It owns none of them, and has no lock. A
// blocking caller drives it with run(); the ProgressEngine advances a queued one.
class OpGroup {
 public:
  // Issues the operations in order, on the thread that holds their communicators.
  explicit OpGroup(std::span<Operation> operations) noexcept;
  OpGroup(const OpGroup&) = delete;
  OpGroup& operator=(const OpGroup&) = delete;

  // Call this before it starts, if it is ordered behind a call that has failed with `cause`. It must still be advanced
  // to its end.
  void cancel(const Error& cause) noexcept;

  // Makes one pass over the active operations. A lone operation polls up to `polls` times for a message, several poll
  // once.
  platform::Progress advance(unsigned polls = 1) noexcept;
  void check_stalls(Time now) noexcept;
  std::vector<PendingCall> pending_calls() const;
  void add_doorbells(std::pmr::vector<platform::Doorbell*>& doorbells) const;
  bool prefers_sleep() const noexcept;
  Duration max_sleep() const noexcept;

  // An operation is parked while another, which may belong to another OpGroup, does what it waits for. See TagMatcher
  // and TurnQueue. An OpGroup whose operations are all parked need not be advanced until it calls `on_resume`.
  bool is_parked() const { return parked_ > 0 && !active_ && !resumed_; }
  void resume(Operation& operation) noexcept;
  // The ProgressEngine sets these two for a queued OpGroup.
  std::function<void()> on_resume;
  TurnQueue* turn_queue = nullptr;

  // Drives it to its end on this thread. Nothing may be queued on its communicators.
  void run() noexcept;

  // The first failure of any operation, or null. It lives as long as that operation's communicator.
  const Error* failure() const { return failure_; }

 private:
  // Returns the new end of the active list.
  static Operation** link_operation(Operation& operation, Operation* previous, uint64_t turn, Operation** end) noexcept;
  static void replace(const Operation& ended, Operation** link) noexcept;
  void activate_resumed() noexcept;
  bool park_until_turn(Operation& operation) noexcept;
  bool has_parked(const Operation& operation) const;
  platform::Progress sleep(Time& next_tick, std::optional<BlockedCaller>& blocked) noexcept;

  std::span<const Operation> operations_;
  Operation* active_ = nullptr;
  Operation* resumed_ = nullptr;  // these join the active ones between passes
  size_t parked_ = 0;
  const Error* failure_ = nullptr;
};

}  // namespace hccl::engine
