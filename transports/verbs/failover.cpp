#include "verbs/failover.h"

#include <algorithm>

namespace hccl::verbs {

Failover::Failover(int peer, platform::Lane lane, Connection connection, MrTable& mr_table)
    : peer_(peer), lane_(lane), mr_table_(mr_table) {
  resume(std::move(connection));
}

const Failover::Path* Failover::path_to_read() const {
  const auto found = std::ranges::find_if(paths_, [&](const Path& path) { return taken_ < path.end; });
  return found == paths_.end() ? nullptr : &*found;
}

// The path is destroyed on a thread of its own, since destroying a queue pair can take seconds while its packets are
// stuck.
void Failover::drop_drained_path() {
  Path& oldest = paths_.front();
  // A message that has yet to be sent again may lie in its ring.
  const bool is_needed =
      taken_ < oldest.end || posted_ < committed_ || (oldest.rdma && oldest.rdma.get() == pending_owner_);
  const bool is_busy = disposal_.valid() && disposal_.wait_for(Duration::zero()) != std::future_status::ready;
  if (paths_.size() == 1 || !is_open_ || is_needed || is_busy) return;
  disposal_ = std::async(std::launch::async, [rdma = std::move(oldest.rdma)]() mutable { rdma.reset(); });
  paths_.pop_front();
}

const platform::Message* Failover::peek(size_t expected_bytes, std::byte* destination) noexcept {
  const std::lock_guard lock(mutex_);
  const Path* const path = path_to_read();
  const platform::Message* const message = path ? path->inlet->peek(expected_bytes, destination) : nullptr;
  if (message) peeked_ = path->inlet;
  return message;
}

bool Failover::release() noexcept {
  const std::lock_guard lock(mutex_);
  ++taken_;
  return std::exchange(peeked_, nullptr)->release();
}

void Failover::abandon() noexcept {
  const std::lock_guard lock(mutex_);
  for (const Path& path : paths_) {
    if (path.rdma) {
      path.rdma->connection.stop_awaiting();
    } else {
      path.inlet->abandon();
      path.outlet->abandon();
    }
  }
}

bool Failover::post(Outgoing& message) noexcept {
  platform::Outlet& outlet = *paths_.back().outlet;
  const ZeroCopy answer =
      message.zero_copy ? outlet.try_zero_copy(message.payload, *message.zero_copy) : ZeroCopy::kRefused;
  if (answer == ZeroCopy::kFull) return false;
  if (answer == ZeroCopy::kRefused) {
    std::byte* const slot = outlet.reserve(message.payload.size());
    if (!slot) return false;
    std::ranges::copy(message.payload, slot);
    message = {{slot, message.payload.size()}, std::nullopt, message.label};
  }
  outlet.commit(message.label);
  return true;
}

// Posts the committed messages that no path has yet. True once there are none.
bool Failover::replay() noexcept {
  if (!is_open_ || (is_zero_copy_cancelled_ && posted_ < committed_)) return false;
  while (posted_ < committed_ && post(outgoing_[posted_ % outgoing_.size()])) ++posted_;
  return posted_ == committed_;
}

platform::Outlet* Failover::begin_send() noexcept {
  if (!replay()) return nullptr;
  pending_owner_ = paths_.back().rdma.get();
  return pending_outlet_ = paths_.back().outlet;
}

std::byte* Failover::reserve(size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  platform::Outlet* const outlet = begin_send();
  std::byte* const slot = outlet ? outlet->reserve(bytes) : nullptr;
  if (slot) outgoing_[committed_ % outgoing_.size()] = {{slot, bytes}, std::nullopt};
  return slot;
}

platform::Outlet::ZeroCopy Failover::try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept {
  const std::lock_guard lock(mutex_);
  platform::Outlet* const outlet = begin_send();
  const ZeroCopy answer = outlet ? outlet->try_zero_copy(memory, hint) : ZeroCopy::kFull;
  if (answer == ZeroCopy::kAccepted) outgoing_[committed_ % outgoing_.size()] = {memory, hint};
  return answer;
}

void Failover::commit(platform::Label label) noexcept {
  const std::lock_guard lock(mutex_);
  outgoing_[committed_++ % outgoing_.size()].label = label;
  if (!pending_outlet_) return;
  pending_outlet_->commit(label);
  ++posted_;
}

// The fallback transport recovers by itself, so it delivers all that it is given, also after its path is suspended.
uint64_t Failover::delivered() const {
  const Rdma* const rdma = open_connection();
  return posted_ - (rdma ? rdma->outlet.unflushed() : 0);
}

size_t Failover::unflushed() const noexcept {
  const std::lock_guard lock(mutex_);
  return committed_ - delivered();
}

bool Failover::progress() noexcept {
  const std::lock_guard lock(mutex_);
  const uint64_t before = posted_;
  replay();
  bool has_moved = posted_ != before;
  if (Rdma* rdma = open_connection()) has_moved |= rdma->outlet.progress();
  if (fallback_outlet_) has_moved |= fallback_outlet_->progress();
  return has_moved;
}

platform::Progress Failover::flush() noexcept {
  if (progress()) return platform::Progress::kMoved;
  const std::lock_guard lock(mutex_);
  const platform::Progress fallback_progress = fallback_outlet_ ? fallback_outlet_->flush() : platform::Progress::kDone;
  return fallback_progress == platform::Progress::kDone && delivered() < committed_ ? platform::Progress::kBlocked
                                                                                    : fallback_progress;
}

void Failover::cancel_zero_copy() noexcept {
  const std::lock_guard lock(mutex_);
  is_zero_copy_cancelled_ = true;
  if (fallback_) fallback_->cancel_zero_copy();
  if (Rdma* rdma = open_connection()) {
    rdma->outlet.cancel_zero_copy();
    rdma->inlet.cancel_zero_copy();
  }
}

bool Failover::may_still_deliver() noexcept {
  const std::lock_guard lock(mutex_);
  Rdma* const rdma = open_connection();
  if (rdma && rdma->connection.may_still_acknowledge(Clock::now())) return true;
  return fallback_ && fallback_->may_still_deliver(peer_, lane_);
}

bool Failover::is_quiescent() noexcept {
  const std::lock_guard lock(mutex_);
  bool is_quiescent = is_open_ && posted_ == committed_;
  if (Rdma* rdma = open_connection()) {
    rdma->connection.poll();
    for (const auto& rail : rdma->connection.rails()) is_quiescent &= rail->is_quiescent();
  }
  return is_quiescent;
}

void Failover::arm() noexcept {
  const std::lock_guard lock(mutex_);
  if (Rdma* rdma = open_connection()) {
    for (const auto& rail : rdma->connection.rails()) rail->arm();
  }
}

std::optional<std::string> Failover::find_link_error(Time now) {
  // The device may take a minute to give up, and never does if its own link is down.
  constexpr Duration kTimeout = std::chrono::seconds(1);
  const std::lock_guard lock(mutex_);
  if (const Path* path = path_to_read(); path && path->rdma && path->rdma->inlet.has_bad_header()) {
    return "a message has an impossible header";
  }
  if (Rdma* rdma = open_connection(); rdma && !path_error_)
    path_error_ = rdma->connection.find_link_error(now, kTimeout);
  if (const auto broken = fallback_ ? fallback_->find_link_error() : std::nullopt; broken && broken->peer == peer_) {
    return broken->reason;
  }
  return link_error_;
}

void Failover::tick(Time now) {
  const std::lock_guard lock(mutex_);
  drop_drained_path();
  if (Rdma* rdma = open_connection()) rdma->connection.update_rail_weights(now);
}

std::optional<std::string> Failover::path_error() const {
  const std::lock_guard lock(mutex_);
  return path_error_;
}

size_t Failover::rails() const {
  const std::lock_guard lock(mutex_);
  const Rdma* const rdma = open_connection();
  return rdma ? rdma->connection.rails().size() : 0;
}

Failover::ResumePoint Failover::suspend() {
  const std::lock_guard lock(mutex_);
  Path& path = paths_.back();
  posted_ = delivered();
  path.end = std::max(path.begin, taken_ + (peeked_ ? 1 : 0));
  if (path.rdma) {
    path.rdma->connection.close("it has been replaced");
    path.rdma->outlet.cancel_zero_copy();
    path.rdma->inlet.cancel_zero_copy();
  }
  is_open_ = false;
  pending_outlet_ = nullptr;
  path_error_.reset();
  return {posted_, path.end};
}

void Failover::resync(ResumePoint theirs) {
  const std::lock_guard lock(mutex_);
  if (theirs.taken > committed_) throw Error(hcclRemoteError, "rank {} counts messages that were never sent", peer_);
  paths_.back().end = std::max(paths_.back().end, theirs.delivered);
  posted_ = std::max(posted_, theirs.taken);
}

void Failover::open(std::unique_ptr<Rdma> rdma, platform::Inlet& inlet, platform::Outlet& outlet) {
  paths_.push_back({std::move(rdma), &inlet, &outlet, paths_.empty() ? 0 : paths_.back().end});
  is_open_ = true;
  link_error_.reset();
}

void Failover::resume(Connection connection) {
  auto rdma = std::make_unique<Rdma>(peer_, std::move(connection), mr_table_);
  Rdma& parts = *rdma;
  const std::lock_guard lock(mutex_);
  open(std::move(rdma), parts.inlet, parts.outlet);
}

void Failover::resume(platform::Transport& fallback) {
  const std::lock_guard lock(mutex_);
  fallback_ = &fallback;
  fallback_outlet_ = &fallback.outlet({&peer_, 1}, lane_);
  open(nullptr, fallback.inlet(peer_, lane_), *fallback_outlet_);
}

void Failover::give_up(std::string reason) {
  const std::lock_guard lock(mutex_);
  link_error_ = std::move(reason);
}

void Failover::on_peer_exit() {
  const std::lock_guard lock(mutex_);
  paths_.back().end = kEndless;
}

}  // namespace hccl::verbs
