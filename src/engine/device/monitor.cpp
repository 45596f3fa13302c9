// The launches that a monitor knows of, from before they are put on a stream until they will not run again.
#include "engine/device/monitor.h"

#include "base/process.h"
#include "engine/async/progress.h"

namespace hccl::engine {

using gpu::Completion;
using gpu::high_of;
using gpu::low_of;

DeviceMonitor::DeviceMonitor(CommState& comm_state, const DeviceResources& resources,
                             const std::shared_ptr<platform::KernelLauncher>& launcher)
    : comm_state_(comm_state),
      resources_(resources),
      engine_doorbell_(comm_state.resources().doorbell),
      launcher_(launcher),
      watchdog_(DeviceWatchdog::start(launcher)),
      memory_(resources.device.allocate_pinned(sizeof(gpu::Status) +
                                               static_cast<size_t>(comm_state.ranks()) * sizeof(gpu::Wait))),
      stats_(comm_state),
      is_gone_(static_cast<size_t>(comm_state.ranks())) {
  start_epoch();
}

void DeviceMonitor::set_status_pointers(gpu::DeviceComm& comm) const {
  comm.status = memory_.device_pointer(&status());
  comm.waits = memory_.device_pointer(waits().data());
}

uint32_t DeviceMonitor::new_id() {
  const LockGuard lock(mutex_);
  ++latest_id_;
  while (latest_id_ == 0 || launches_.contains(latest_id_)) ++latest_id_;
  return latest_id_;
}

void DeviceMonitor::register_launch(uint32_t id, std::shared_ptr<const Launch> launch) {
  const LockGuard lock(mutex_);
  if (!owner_) {
    process_local<ProgressEngine>().add_hook(shared_from_this());
    owner_ = comm_state_.owner.lock();
  }
  if (!launch->window_calls.entries().empty()) has_window_calls_ = true;
  deregistered_.reserve(std::bit_ceil(launches_.size() + 1));  // so that deregister_launch() needs no memory
  if (!launch->is_in_graph) direct_.push_back(id);
  launches_.emplace(id, std::move(launch));
  update_counts();
}

// Its last completion may not have been taken yet, so the progress thread drops it.
void DeviceMonitor::deregister_launch(uint32_t id) noexcept {
  const LockGuard lock(mutex_);
  if (!launches_.contains(id)) return;
  deregistered_.push_back(id);
  has_deregistered_ = true;
}

void DeviceMonitor::update_counts() {
  direct_launches_ = direct_.size();
  if (launches_.empty()) has_window_calls_ = false;
  if (has_launches_ == !launches_.empty()) return;
  has_launches_ = !launches_.empty();
  watchdog_->set_armed(has_launches_);
  std::shared_ptr(launcher_)->set_in_use(has_launches_);
}

std::shared_ptr<const Launch> DeviceMonitor::find(uint32_t id) {
  const LockGuard lock(mutex_);
  const auto found = launches_.find(id);
  return found == launches_.end() ? nullptr : found->second;
}

void DeviceMonitor::drop_ended(uint32_t latest_direct) {
  const LockGuard lock(mutex_);
  for (; !direct_.empty() && static_cast<int32_t>(latest_direct - direct_.front()) >= 0; direct_.pop_front()) {
    if (auto ended = launches_.extract(direct_.front())) latest_ended_ = std::move(ended.mapped());
  }
  update_counts();
}

void DeviceMonitor::drop_all() {
  const LockGuard lock(mutex_);
  launches_.clear();
  direct_.clear();
  update_counts();
}

// A host that has fallen a lap behind skips ahead, which loses only counts.
void DeviceMonitor::take_completions() {
  std::vector<uint32_t> deregistered;
  if (has_deregistered_) {
    const LockGuard lock(mutex_);
    deregistered = deregistered_;
    deregistered_.clear();
    has_deregistered_ = false;
  }
  std::optional<uint32_t> latest_direct;
  for (;;) {
    const Completion& completion = status().completions[(completions_ + 1) % gpu::Status::kCompletions];
    std::array<uint64_t, Completion::kWords> words{};
    std::ranges::transform(completion.words, words.begin(), platform::load_pinned<uint64_t>);
    const uint32_t serial = high_of(words.front());
    const bool is_whole = std::ranges::all_of(words, [&](uint64_t word) { return high_of(word) == serial; });
    if (!is_whole || static_cast<int32_t>(serial - completions_) <= 0) break;
    completions_ = serial;
    has_changed_ = true;
    const auto time_at = [&](size_t word) { return gpu::pair_of(low_of(words[word + 1]), low_of(words[word])); };
    if (const std::shared_ptr<const Launch> launch = find(low_of(words[Completion::kLaunch]))) {
      stats_.add_run(*launch, {low_of(words[Completion::kCollectives]), time_at(Completion::kStartNs),
                               time_at(Completion::kEndNs), low_of(words[Completion::kIsAbandoned]) != 0});
    }
    latest_direct = low_of(words[Completion::kLatestDirectLaunch]);
  }
  if (latest_direct) drop_ended(*latest_direct);
  if (deregistered.empty()) return;
  const LockGuard lock(mutex_);
  for (const uint32_t id : deregistered) {
    launches_.erase(id);
    std::erase(direct_, id);
  }
  update_counts();
}

// Returns whether it has begun or ended some window calls. If they fail, the kernel goes on waiting.
bool DeviceMonitor::serve_window_calls() {
  if (window_task_) {
    if (!window_task_->done || window_task_->failure) return false;
    window_task_.reset();
    platform::store_pinned(status().served_serial, served_serial_);
    ring_doorbell();
    return true;
  }
  const uint64_t request = platform::load_pinned(status().serial_and_launch_for_host);
  if (high_of(request) == served_serial_) return false;
  served_serial_ = high_of(request);
  const std::shared_ptr<const Launch> launch = find(low_of(request));
  if (launch) window_task_ = process_local<ProgressEngine>().submit(launch->window_calls.copy(), {}).point;
  return true;
}

void DeviceMonitor::ring_doorbell() const {
  if (resources_.doorbell) platform::store_pinned(*resources_.doorbell, 1);
}

void DeviceMonitor::post(gpu::Command command) const {
  platform::store_pinned(status().command, static_cast<uint32_t>(command));
  ring_doorbell();
}

// No epoch is 0, which is what pinned memory holds at first.
void DeviceMonitor::start_epoch() {
  epoch_ = std::max(epoch_ + 1, 1U);
  stall_id_ = 0;
  platform::store_pinned(status().epoch, epoch_);
  ring_doorbell();
}

// Runs on the caller's own thread, since the progress thread may be inside a callback of the program's.
void DeviceMonitor::shut_down(Shutdown how) noexcept {
  shutdown_ = how;
  post(how == Shutdown::kFailed ? gpu::Command::kAbandon : gpu::Command::kHalt);
}

// The hook stays registered between calls, so that they need not wake the progress thread.
bool DeviceMonitor::stop_watching() {
  if (has_launches_ || (!is_idle_ && shutdown_ == Shutdown::kNone)) return false;
  const LockGuard lock(mutex_);
  if (!launches_.empty()) return false;
  released_owner_ = std::move(owner_);
  is_idle_ = false;
  return true;
}

platform::Progress DeviceMonitor::advance() noexcept {
  bool has_moved = false;
  try {
    // The doorbell is rung on every pass, since each launch of a cut program consumes one ring.
    if (shutdown_ == Shutdown::kFailed) ring_doorbell();
    take_completions();
    if (has_window_calls_) has_moved |= serve_window_calls();
    if (has_launches_ && resources_.links.has_proxies() && !health_monitor().failure() &&
        resources_.links.progress_proxies()) {
      has_moved = true;
      has_changed_ = true;
      ring_doorbell();
    }
    const bool has_mismatch = platform::load_pinned(status().mismatch.is_set) != 0;
    if (has_launches_ && (health_monitor().needs_slow_path() || has_mismatch)) inspect(Clock::now(), false);
  } catch (...) {
    health_monitor().fail(current_error());
  }
  if (stop_watching()) return platform::Progress::kDone;
  return has_moved ? platform::Progress::kMoved : platform::Progress::kBlocked;
}

void DeviceMonitor::on_tick(Time now) noexcept {
  try {
    is_idle_ = !has_launches_ && !has_changed_;
    inspect(now, true);
    if (const Error* failure = has_launches_ ? watchdog_->failure() : nullptr) {
      health_monitor().fail(*failure);
      drop_all();  // no stream will move again
    }
  } catch (...) {
    health_monitor().fail(current_error());
  }
  last_tick_ = now;
}

ProgressHook::PollMode DeviceMonitor::poll_mode() noexcept {
  const bool is_awaited = has_window_calls_ || (has_launches_ && resources_.links.has_proxies());
  return is_awaited ? PollMode::kBusyPoll : PollMode::kPeriodicPoll;
}

}  // namespace hccl::engine
