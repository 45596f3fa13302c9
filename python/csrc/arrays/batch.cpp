#include "arrays/batch.h"

#include <algorithm>

#include "common/interpreter_exit.h"

namespace hccl::python {

Batch::Batch(std::vector<Call> calls, bool is_critical) : calls_(std::move(calls)), is_critical_(is_critical) {
  for (const Call& call : calls_) {
    ++call_counts_[call.safe_comm.get()];
    if (call.watch) watches_.push_back(call.watch);
    has_transfers_ |= call.kind != Call::Kind::kCollective;
    is_awaited_by_peer_ |= call.kind != Call::Kind::kReceive;
  }
}

// Takes the GIL once, or each array would wait for it separately.
Batch::~Batch() {  // NOLINT(bugprone-exception-escape): only if the thread can get no Python state
  if (calls_.size() < 2) return;
  const WithGil gil;
  calls_.clear();
}

void Batch::issue_each(hcclStream_t stream) const {
  if (is_critical_) check(hcclGroupSetCritical());
  for (const Call& call : calls_) check(call.issue(call.safe_comm->handle(), stream));
}

std::shared_ptr<AsyncWork> Batch::start(bool is_async, const std::function<void(hcclStream_t)>& issue) const {
  if (!is_async && may_run_here()) {
    SafeComm::make_calls(call_counts_, [&] { issue(nullptr); });
    return nullptr;
  }
  auto pending = std::make_shared<AsyncWork>(shared_from_this(), joint_watch());
  SafeComm::make_calls(call_counts_, [&] {
    issue(pending->stream());
    for (const auto& [safe_comm, calls] : call_counts_) safe_comm->track(pending, is_awaited_by_peer_);
  });
  for (const auto& [safe_comm, calls] : call_counts_) safe_comm->reap_completed();
  if (!is_async) await_or_abort(*pending);
  return pending;
}

// A transfer always runs on the progress thread, so that one thread's wait does not keep another's from starting.
bool Batch::may_run_here() const {
  return !has_transfers_ && std::ranges::all_of(call_counts_, [](const auto& entry) { return entry.first->is_idle(); });
}

// The function outlives the calls, so it must not keep their arrays.
std::function<void()> Batch::joint_watch() const {
  if (watches_.empty()) return nullptr;
  return [watches = watches_] {
    for (const auto& watch : watches) watch();
  };
}

// An interrupt aborts the communicators. The caller has no handle, so a call that went on would change arrays, or
// consume a message, unnoticed.
void Batch::await_or_abort(AsyncWork& pending) const {
  try {
    pending.poll_interruptibly(kForEver);
  } catch (...) {
    for (const auto& [safe_comm, calls] : call_counts_) safe_comm->abort("a call was interrupted");
    throw;
  }
  if (const std::exception_ptr failure = pending.report_failure()) std::rethrow_exception(failure);
}

}  // namespace hccl::python
