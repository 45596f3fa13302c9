#include "engine/turnstile.h"

#include "base/log.h"
#include "base/process.h"
#include "engine/progress.h"

namespace hccl {
namespace {

// For work that is already on the queue. It takes longer only if the device runs it behind the stream that is held.
constexpr Duration kTimeToDrain = std::chrono::seconds(2);
constexpr Duration kCallersPollPeriod = std::chrono::microseconds(50);
// When a stream is full, the driver makes the caller wait, and may hold up the progress thread with it.
constexpr size_t kMostCallsAhead = 128;

void warn_of_late_work(int rank) {
  log(LogLevel::kWarn,
      "rank {}: abort lets a stream go while CUDA holds hccl's work up, which may yet write that call's output", rank);
}

// What the call does not use may be anything.
void check_pointers(const Call& call, int rank, const Accelerator& device) {
  if (call.count == 0 || only_synchronises(call.collective)) return;
  const auto check = [&](const void* address, const char* name) {
    if (address && !device.knows(address)) reject("{} {} is neither device memory nor pinned", name, address);
  };
  const bool is_root = rank == call.root;
  if (reads_input(call.collective, is_root)) check(call.input, "sendbuff");
  if (writes_output(call.collective, is_root)) check(call.output, "recvbuff");
  if (call.blend) check(call.blend->other, "other");
  check(call.scalar.location, "the scalar");
}

void check_party(const Turnstile::Party& party) {
  const Resources& resources = party.context->resources();
  party.batch.copy().seal();  // refuses a send to self without its receive
  if (!resources.on_device->checks_pointers) return;
  for (const BoundCall& entry : party.batch.entries()) {
    check_pointers(entry.call, resources.rank, resources.on_device->device);
  }
}

}  // namespace

Turnstile::Turnstile(Context& context, Accelerator& device, Duration abort_timeout)
    : context_(context), queue_(device.queue()), gate_(device.make_gate()), abort_timeout_(abort_timeout) {}

bool Turnstile::blocks_launch_of(const Pass& pass) const {
  return !pass.is_replayed && context_.resources().on_device->launches_block;
}

void Turnstile::await_fewer_calls_than(size_t calls) {
  while (single_passes_ >= calls && !supervisor().failure()) std::this_thread::sleep_for(kCallersPollPeriod);
}

void Turnstile::throw_if_failed() {
  const Error* const failure = supervisor().failure();
  if (!failure) return;
  note_caller_was_told();
  throw Error(*failure);
}

uint32_t Turnstile::new_call() {
  const std::lock_guard lock(mutex_);
  for (++latest_call_; latest_call_ == 0 || passes_.contains(latest_call_);) ++latest_call_;
  return latest_call_;
}

void Turnstile::expect(uint32_t call, Pass pass) {
  const std::lock_guard lock(mutex_);
  if (!owner_) {
    process_local<ProgressEngine>().watch(shared_from_this());
    gate_->set_in_use(true);
    owner_ = context_.owner.lock();
  }
  if (!passes_.emplace(call, std::move(pass)).first->second.is_replayed) ++single_passes_;
  has_passes_ = true;
}

void Turnstile::forget(uint32_t call) noexcept {
  const std::lock_guard lock(mutex_);
  if (const auto gone = passes_.extract(call); gone && !gone.mapped().is_replayed) --single_passes_;
  has_passes_ = !passes_.empty();
}

void Turnstile::put_on_streams(std::span<Entry> entries) {
  size_t announced = 0;
  try {
    for (; announced < entries.size(); ++announced) {
      auto& [turnstile, call, pass] = entries[announced];
      turnstile->expect(call, {std::move(pass.batch), pass.is_replayed});
      turnstile->gate_->announce(call);
    }
    for (const auto& [turnstile, call, pass] : entries) {
      // While its caller waits instead, the stream holds up nothing of hccl's. It then stops only for a failed call.
      if (turnstile->blocks_launch_of(pass)) turnstile->await_fewer_calls_than(1);
      turnstile->gate_->hold(call);
    }
  } catch (...) {
    // Part of the group may be on its streams, and cannot be taken back.
    for (const Entry& entry : entries) entry.turnstile->supervisor().fail(current_error());
    if (announced < entries.size()) entries[announced].turnstile->forget(entries[announced].call);
    throw;
  }
}

void Turnstile::admit(std::span<Party> parties) {
  for (const Party& party : parties) {
    party.context->turnstile()->await_fewer_calls_than(kMostCallsAhead);
    party.context->turnstile()->throw_if_failed();
    check_party(party);
  }
  std::vector<Entry> entries;
  for (Party& party : parties) {
    Turnstile& turnstile = *party.context->turnstile();
    const uint32_t call = turnstile.new_call();
    const bool is_replayed = turnstile.gate_->line_up(party.streams, [weak = turnstile.weak_from_this(), call] {
      if (const auto alive = weak.lock()) alive->forget(call);
    });
    entries.push_back({&turnstile, call, {std::move(party.batch), is_replayed}});
  }
  put_on_streams(entries);

  for (const auto& [turnstile, call, pass] : entries) {
    if (!turnstile->blocks_launch_of(pass)) continue;
    turnstile->await_calls();
    turnstile->throw_if_failed();
  }
}

void Turnstile::await_calls() {
  Gate::State state = gate_->state();
  for (; state == Gate::State::kBusy && !supervisor().failure(); state = gate_->state()) {
    std::this_thread::sleep_for(kCallersPollPeriod);
  }
  // The stream can be past the gate before the progress thread has let go of the communicator.
  if (state == Gate::State::kClear) process_local<ProgressEngine>().await_pass();
}

// The progress thread opens the gate, unless it is stuck in the driver behind a caller who waits for that stream.
void Turnstile::dismiss() noexcept {
  dismissal_ = supervisor().failure() ? Dismissal::kFailed : Dismissal::kHealthy;
  auto& engine = process_local<ProgressEngine>();
  if (dismissal_ == Dismissal::kHealthy || !has_passes_ || engine.await_pass(kTimeToDrain)) return;
  warn_of_late_work(context_.resources().rank);
  for (const Time end = Clock::now() + kTimeToDrain; Clock::now() < end && !engine.await_pass(kCallersPollPeriod);) {
    gate_->force_open();
  }
}

void Turnstile::start(Visit& visit) noexcept {
  try {
    if (dismissal_ == Dismissal::kHealthy) {
      throw Error(hcclInvalidUsage, "a graph was launched after the communicator of its calls had been destroyed");
    }
    std::unique_lock lock(mutex_);
    Batch batch = passes_.at(visit.call).batch.copy();
    lock.unlock();
    visit.task = process_local<ProgressEngine>().submit(std::move(batch), {}).point;
  } catch (...) {
    supervisor().fail(current_error());
  }
}

bool Turnstile::may_leave(Visit& visit) noexcept {
  if (visit.task && (!visit.task->done || !visit.task->failure)) return visit.task->done;
  if (!visit.failed_at) {
    visit.failed_at = Clock::now();
    if (dismissal_ != Dismissal::kFailed) {
      log(LogLevel::kWarn, "rank {}: a call has failed, and holds its stream until the communicator is aborted: {}",
          context_.resources().rank, supervisor().failure()->what());
    }
  }
  // What is on the queue may still write the caller's buffers.
  return visit.is_out_of_patience || (dismissal_ == Dismissal::kFailed && queue_.is_idle());
}

Progress Turnstile::advance() noexcept {
  Progress progress = Progress::kBlocked;
  if (visit_ && may_leave(*visit_)) {
    const uint32_t call = std::exchange(visit_, std::nullopt)->call;
    std::unique_lock lock(mutex_);
    const bool is_replayed = passes_.contains(call) && passes_.at(call).is_replayed;
    lock.unlock();
    if (!is_replayed) forget(call);
    gate_->open(call);
    progress = Progress::kMoved;
  }
  if (visit_) return progress;
  if (const uint32_t call = gate_->take_arrival()) {
    start(visit_.emplace(Visit{call}));
    return Progress::kMoved;
  }
  return !has_passes_ && stop_watching() ? Progress::kDone : progress;
}

bool Turnstile::stop_watching() noexcept {
  std::shared_ptr<void> perhaps_the_last;  // outlives the lock
  const std::lock_guard lock(mutex_);
  if (!passes_.empty()) return false;
  if (owner_) gate_->set_in_use(false);
  perhaps_the_last = std::move(owner_);
  return true;
}

void Turnstile::review_failure(Visit& visit, Time now) noexcept {
  const Duration waited = now - visit.failed_at.value_or(now);
  if (dismissal_ == Dismissal::kFailed) {
    if (waited > kTimeToDrain && !std::exchange(visit.is_out_of_patience, true) && !queue_.is_idle()) {
      warn_of_late_work(context_.resources().rank);
    }
  } else if (abort_timeout_ != Duration::zero() && waited > abort_timeout_ && !std::exchange(visit.has_trapped, true)) {
    log(LogLevel::kWarn,
        "rank {}: the communicator was not aborted within HCCL_ABORT_TIMEOUT, so its CUDA context is made to fail",
        context_.resources().rank);
    queue_.trap();
  }
}

void Turnstile::review(Time now) noexcept {
  if (!visit_ && single_passes_ == 0) return;
  try {
    queue_.throw_if_failed();
    queue_.mark();  // so that its pulse covers all its work
  } catch (...) {
    supervisor().fail(current_error());
  }
  if (visit_ && visit_->failed_at) review_failure(*visit_, now);
  if (!supervisor().failure() || gate_->state() != Gate::State::kDeviceFailed) return;
  // No stream will move again.
  if (visit_) visit_->is_out_of_patience = true;
  const std::lock_guard lock(mutex_);
  passes_.clear();
  single_passes_ = 0;
  has_passes_ = false;
}

}  // namespace hccl
