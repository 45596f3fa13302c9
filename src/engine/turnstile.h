#pragma once

#include <map>
#include <mutex>

#include "engine/batch.h"
#include "engine/service.h"
#include "platform/accelerator.h"

namespace hccl {

struct Task;

// The calls of a communicator on a device, from when they are put on a stream until that stream has passed them. Each
// becomes a task when its stream reaches the gate, and only then takes its number, so a graph can replay it.
//
// A call that fails keeps its stream shut, or the work behind it would use a wrong result. Abort and destroy let it go.
// If neither comes, the device is made to fail, which ends the caller's wait with an error.
class Turnstile final : public Service, public std::enable_shared_from_this<Turnstile> {
 public:
  // One communicator's part of a group.
  struct Party {
    Context* context;
    std::vector<void*> streams{};
    Batch batch{};
  };

  Turnstile(Context& context, Accelerator& device, Duration abort_timeout);

  // These are for the thread that holds the communicators.
  static void admit(std::span<Party> parties);
  // Until all calls so far have passed, or the communicator has failed.
  void await_calls();
  // Null unless a call that is still on a stream has failed, and the caller has not been told.
  const Error* untold_failure() const { return has_passes_ && !is_told_ ? supervisor().failure() : nullptr; }
  void note_caller_was_told() { is_told_ = true; }
  // The communicator's handle is gone.
  void dismiss() noexcept;

  // These are for the progress thread, from ProgressEngine::watch() until advance() is done.
  Progress advance() noexcept override;
  void review(Time now) noexcept override;
  Need need() noexcept override { return Need::kPolling; }

 private:
  enum class Dismissal : uint8_t { kNone, kHealthy, kFailed };

  struct Pass {
    Batch batch;
    bool is_replayed;
  };

  struct Entry {
    Turnstile* turnstile;
    uint32_t call;
    Pass pass;
  };

  // The call that stands at the gate.
  struct Visit {
    uint32_t call;
    std::shared_ptr<Task> task{};
    std::optional<Time> failed_at{};
    bool has_trapped = false;
    bool is_out_of_patience = false;
  };

  Supervisor& supervisor() const { return context_.resources().supervisor; }
  bool blocks_launch_of(const Pass& pass) const;
  void await_fewer_calls_than(size_t calls);
  void throw_if_failed();
  uint32_t new_call();
  void expect(uint32_t call, Pass pass);
  void forget(uint32_t call) noexcept;
  static void put_on_streams(std::span<Entry> entries);

  void start(Visit& visit) noexcept;
  bool may_leave(Visit& visit) noexcept;
  void review_failure(Visit& visit, Time now) noexcept;
  bool stop_watching() noexcept;

  // Both belong to `owner_`.
  Context& context_;
  Queue& queue_;
  std::unique_ptr<Gate> gate_;
  Duration abort_timeout_;
  std::atomic<Dismissal> dismissal_{Dismissal::kNone};
  std::atomic<bool> is_told_{false};
  uint32_t latest_call_ = 0;

  std::mutex mutex_;
  std::map<uint32_t, Pass> passes_;
  std::shared_ptr<void> owner_;  // set while the progress thread watches
  std::atomic<bool> has_passes_{false};
  std::atomic<size_t> single_passes_{0};  // those that are not replayed

  std::optional<Visit> visit_;
};

}  // namespace hccl
