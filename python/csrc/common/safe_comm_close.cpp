// How a SafeComm ends: close and abort.
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "common/safe_comm.h"

namespace hccl::python {

// Gives false if it was already closed.
bool SafeComm::mark_closed(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!is_closed_) why_closed_ = reason;
  return !is_closed_.exchange(true);
}

void SafeComm::acknowledge_failure() {
  if (is_closed_ || is_revoked_ || has_failed()) has_reported_failure_ = true;
}

void SafeComm::record_unreported(UnreportedFailure failure) {
  if (has_reported_failure_) return;
  const std::lock_guard lock(mutex_);
  while (!unreported_failures_.empty() && unreported_failures_.back().is_reported()) unreported_failures_.pop_back();
  unreported_failures_.push_back(std::move(failure));
}

void SafeComm::throw_unreported_failure() {
  std::unique_lock lock(mutex_);
  const auto first = std::ranges::find(unreported_failures_, false, &UnreportedFailure::is_reported);
  if (first == unreported_failures_.end() || has_reported_failure_) return;
  const std::exception_ptr failure = first->error;
  lock.unlock();
  has_reported_failure_ = true;
  try {
    std::rethrow_exception(failure);
  } catch (const Failure& cause) {
    throw Failure(
        cause.code,
        std::string("a call that nobody waited for has failed, so sent bytes may not have arrived: ") + cause.what());
  }
}

void SafeComm::drop_buckets() {
  if (!is_closed_) {
    record_unreported({std::make_exception_ptr(Failure(hcclInvalidUsage, "its buckets were not flushed"))});
  }
  revoke_without_reporting();
}

void SafeComm::close(double timeout_seconds) {
  if (getpid() != process_) return;  // a forked child has nothing to close
  if (!is_closed_) destroy(timeout_seconds);
  throw_unreported_failure();
}

void SafeComm::destroy(double timeout_seconds) {
  constexpr std::chrono::seconds kMaxCallerWait(2);  // a revoked call ends at once, unless it runs a tile's function
  const std::string reason = "it was closed";
  if (caller_ == std::this_thread::get_id()) return abort(reason);  // the interrupted call raises
  try {
    for (const Entry& entry : in_flight()) {
      const bool has_timed_out = entry.is_awaited_by_peer && !entry.pending->poll_interruptibly(timeout_seconds);
      if (has_timed_out) break;
    }
  } catch (...) {
    abort(reason);
    throw;
  }
  if (has_begun_recovery_) return abort(reason);

  // Unlike an abort, a revoke ends the calls that are left and lets destroy make sure that the sends have arrived.
  std::unique_lock lock(calling_, std::try_to_lock);
  if (!lock) {
    revoke_without_reporting();
    std::ignore = lock.try_lock_for(kMaxCallerWait);
  }
  if (is_closed_) return;  // by another thread
  // Polling may drop an array. If its finalizer uses this communicator, it must get an error and not wait for the lock.
  if (lock) caller_ = std::this_thread::get_id();
  std::list<Entry> left = in_flight();
  left.remove_if([](const Entry& entry) { return entry.pending->poll(); });
  if (lock) caller_ = std::thread::id();
  if (split_ban_.use_count() > 1) drop_buckets();
  if (!lock || std::ranges::any_of(left, [](const Entry& entry) { return entry.pending->spans_comms(); })) {
    abort(reason);
    throw Failure(hcclInvalidUsage,
                  "a call had not ended, so the communicator was aborted; its sends may not have arrived");
  }
  if (!left.empty()) revoke_without_reporting();
  const hcclResult_t result = mark_closed(reason) ? hcclCommDestroy(comm_) : hcclSuccess;
  lock.unlock();
  try {
    check(result);  // before the calls below replace its text
  } catch (...) {
    has_reported_failure_ = true;
    reap_completed();
    throw;
  }
  reap_completed();
}

void SafeComm::close_all(const std::vector<SafeComm*>& comms, double timeout_seconds) {
  // The program sees them as one.
  if (std::ranges::any_of(comms, [](const SafeComm* one) { return one->has_reported_failure_.load(); })) {
    for (SafeComm* safe_comm : comms) safe_comm->has_reported_failure_ = true;
  }
  std::optional<Failure> first;
  for (SafeComm* safe_comm : comms) {
    try {
      safe_comm->close(timeout_seconds);
    } catch (const Failure& failure) {
      if (!first) first = failure;
    } catch (...) {
      for (SafeComm* other : comms) other->abort();
      throw;
    }
  }
  if (first) throw Failure(*first);
}

void SafeComm::end_calls(const std::string& reason) noexcept {
  if (getpid() != process_ || !mark_closed(reason)) return;
  hcclCommAbort(comm_);
  for (const Entry& entry : in_flight()) entry.pending->poll(entry.pending->record_abort() ? kForEver : 0);
  reap_completed();
}

void SafeComm::abort(const std::string& reason) noexcept {
  has_reported_failure_ = true;
  end_calls(reason);
}

void SafeComm::abort_without_reporting(const std::string& reason) noexcept {
  if (!is_closed_) record_unreported({std::make_exception_ptr(Failure(hcclRemoteError, reason))});
  end_calls(reason);
}

void SafeComm::end() noexcept {
  try {
    close();
  } catch (...) {
    abort();
  }
}

}  // namespace hccl::python
