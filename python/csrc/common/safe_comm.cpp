#include "common/safe_comm.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/priorities.h"

namespace hccl::python {
namespace {

// Gives the outcome. It throws only what a signal handler or `timeout_check` raises.
hcclResult_t await_setup(hcclResult_t result, hcclComm_t comm, const SafeComm::TimeoutCheck& timeout_check = {}) {
  while (result == hcclInProgress) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    throw_if_signalled();
    if (const hcclResult_t refusal = hcclCommGetAsyncError(comm, &result); refusal != hcclSuccess) return refusal;
    if (timeout_check && result == hcclInProgress) timeout_check();
  }
  return result;
}

}  // namespace

SafeComm::SafeComm(hcclResult_t result, const hcclComm_t& comm, const TimeoutCheck& timeout_check)
    : process_(getpid()) {
  try {
    check(await_setup(result, comm, timeout_check));
  } catch (...) {
    if (result == hcclInProgress) hcclCommAbort(comm);
    throw;
  }
  comm_ = comm;
  check(hcclCommSetInterruptCheck(comm_, is_interrupted, nullptr));
  check(hcclCommGetPriority(comm_, &priority_));
}

void SafeComm::refuse_if_interrupting() const {
  if (caller_ != std::this_thread::get_id()) return;
  throw Failure(
      hcclInvalidUsage,
      "a signal handler cannot use the communicator whose call it has interrupted, nor can a tile's function");
}

void SafeComm::refuse_if_closed() {
  if (!is_closed_) return;
  has_reported_failure_ = true;
  const std::lock_guard lock(mutex_);
  throw Failure(hcclInvalidUsage, "the communicator cannot be used, because " + why_closed_);
}

SafeComm::CommGuard::CommGuard(SafeComm& safe_comm) : safe_comm_(safe_comm) {
  safe_comm.refuse_if_interrupting();
  std::unique_lock lock(safe_comm.calling_, std::try_to_lock);
  while (!lock && !lock.try_lock_for(std::chrono::milliseconds(100))) throw_if_signalled();
  safe_comm.refuse_if_closed();
  if (safe_comm.has_begun_recovery_) {
    throw Failure(hcclRemoteError, "the communicator cannot be used, because its recovery has begun");
  }
  safe_comm.caller_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  lock.release();
}

SafeComm::CommGuard::~CommGuard() {
  if (std::uncaught_exceptions() > exceptions_) safe_comm_.acknowledge_failure();
  safe_comm_.caller_.store({}, std::memory_order_relaxed);
  safe_comm_.calling_.unlock();
}

void SafeComm::make_calls(const CallCounts& call_counts, const std::function<void()>& issue) {
  std::list<CommGuard> guards;
  for (const auto& [safe_comm, calls] : call_counts) guards.emplace_back(*safe_comm);
  for (const auto& [safe_comm, calls] : call_counts) safe_comm->call_count_ += calls;
  try {
    issue();
  } catch (const Failure& failure) {
    if (failure.code != hcclInvalidArgument) throw;
    for (const auto& [safe_comm, calls] : call_counts) safe_comm->call_count_ -= calls;
    throw;
  }
}

void SafeComm::set_timeout(double seconds) {
  with_communicator([&](hcclComm_t comm) { check(hcclCommSetTimeout(comm, seconds)); });
}

void SafeComm::isolate_peers() {
  with_communicator([](hcclComm_t comm) { check(hcclCommSetPeerIsolation(comm, 1)); });
}

std::unique_ptr<SafeComm> SafeComm::split(int color, int key, const char* name, hcclPriority_t priority,
                                          const TimeoutCheck& timeout_check) {
  hcclComm_t child = nullptr;
  hcclConfig_t config = HCCL_CONFIG_INITIALIZER;
  config.commName = name;
  const hcclOptions_t options = options_with(priority);
  const CommGuard guard(*this);
  if (split_ban_.use_count() > 1) throw Failure(hcclInvalidUsage, "flush the communicator's buckets before a split");
  await_in_flight();  // a queued call gets its number when it starts
  const uint64_t before = library_call_count();
  std::unique_lock lock(mutex_);
  splits_.push_back({before, UINT64_MAX});
  lock.unlock();
  hcclResult_t result = hcclCommSplitWithOptions(comm_, color, key, &child, name ? &config : nullptr, &options);
  try {
    result = await_setup(result, comm_, timeout_check);
  } catch (...) {
    abort("a split was interrupted");
    throw;
  }
  lock.lock();
  if (!is_closed_) splits_.back().last = library_call_count();
  lock.unlock();
  check(result);  // a failure leaves it open, for recovery
  return child ? std::make_unique<SafeComm>(hcclSuccess, child) : nullptr;
}

hcclWindow_t SafeComm::register_window(void* memory, size_t bytes) {
  hcclWindow_t window = nullptr;
  const CommGuard guard(*this);
  const hcclResult_t result = hcclCommWindowRegister(comm_, memory, bytes, &window, HCCL_WIN_DEFAULT);
  try {
    check(await_setup(result, comm_));
  } catch (...) {
    if (result != hcclInvalidArgument) abort("a window's registration has failed or was interrupted");
    throw;
  }
  return window;
}

uint64_t SafeComm::library_call_count() const {
  uint64_t calls = 0;
  hcclCommGetCallCount(comm_, &calls);
  return calls;
}

uint64_t SafeComm::without_splits(uint64_t calls) {
  const std::lock_guard lock(mutex_);
  uint64_t within_splits = 0;
  for (const Split& split : splits_) within_splits += std::clamp(calls, split.before, split.last) - split.before;
  return calls - within_splits;
}

void SafeComm::track(std::shared_ptr<AsyncWork> pending, bool is_awaited_by_peer) {
  pending->add_comm([weak = weak_from_this()] {
    if (const std::shared_ptr<SafeComm> self = weak.lock()) self->acknowledge_failure();
  });
  const std::lock_guard lock(mutex_);
  in_flight_.push_back({std::move(pending), is_awaited_by_peer});
  has_in_flight_ = true;
}

std::list<SafeComm::Entry> SafeComm::in_flight() {
  const std::lock_guard lock(mutex_);
  return in_flight_;
}

// Most calls end in order, so this stops at the first that has not. That one goes to the back, in case it never does.
void SafeComm::reap_completed() {
  while (true) {
    std::unique_lock lock(mutex_);
    has_in_flight_ = !in_flight_.empty();
    if (!has_in_flight_) return;
    const auto [oldest, is_awaited_by_peer] = in_flight_.front();
    lock.unlock();
    const bool has_ended = oldest->poll();
    if (is_awaited_by_peer && oldest->failure()) record_unreported({oldest->failure(), oldest->reported_flag()});
    lock.lock();
    const bool is_still_first = !in_flight_.empty() && in_flight_.front().pending == oldest;
    if (is_still_first && has_ended) in_flight_.pop_front();
    if (is_still_first && !has_ended) in_flight_.splice(in_flight_.end(), in_flight_, in_flight_.begin());
    lock.unlock();
    if (!has_ended) return;
  }
}

void SafeComm::await_in_flight() {
  for (const Entry& entry : in_flight()) entry.pending->poll_interruptibly(kForEver);
  reap_completed();
}

hcclResult_t SafeComm::async_error() const {
  hcclResult_t result = hcclInvalidUsage;
  if (!is_closed_) hcclCommGetAsyncError(comm_, &result);
  if (result != hcclSuccess && result != hcclInProgress) has_reported_failure_ = true;
  return result;
}

bool SafeComm::has_failed() const {
  hcclResult_t result = hcclSuccess;
  if (!is_closed_) hcclCommPeekAsyncError(comm_, &result);
  return result != hcclSuccess && result != hcclInProgress && !is_closed_;
}

}  // namespace hccl::python
