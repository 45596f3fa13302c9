#include "platform/link/failover_link.h"

#include <algorithm>
#include <cassert>

#include "base/error.h"

namespace hccl::platform {

FailoverLink::FailoverLink(int peer, Lane lane, std::unique_ptr<Path> path) : peer_(peer), lane_(lane) {
  resume(std::move(path));
}

const FailoverLink::Leg* FailoverLink::leg_to_read() const {
  for (const Leg& leg : legs_) {
    if (taken_ < leg.end) return &leg;
  }
  return nullptr;
}

// The path is destroyed on a thread of its own. A queue pair, for one, can take seconds while its packets are stuck.
void FailoverLink::drop_drained_leg() {
  Leg& oldest = legs_.front();
  // A message that has yet to be sent again may lie in its buffer.
  const bool is_needed =
      taken_ < oldest.end || posted_ < committed_ || (oldest.path && oldest.path.get() == pending_owner_);
  const bool is_busy = disposal_.valid() && disposal_.wait_for(Duration::zero()) != std::future_status::ready;
  if (legs_.size() == 1 || !is_open_ || is_needed || is_busy) return;
  disposal_ = std::async(std::launch::async, [path = std::move(oldest.path)]() mutable { path.reset(); });
  legs_.pop_front();
}

const Message* FailoverLink::peek(size_t expected_bytes, std::byte* destination) noexcept {
  const LockGuard lock(mutex_);
  const Leg* const leg = leg_to_read();
  if (!leg) return nullptr;
  const Message* const message = leg->inlet->peek(expected_bytes, destination);
  if (message) peeked_ = leg->inlet;
  return message;
}

bool FailoverLink::release() noexcept {
  const LockGuard lock(mutex_);
  assert(peeked_);
  const bool is_valid = peeked_->release();
  peeked_ = nullptr;
  ++taken_;
  return is_valid;
}

void FailoverLink::abandon_inlet() noexcept {
  const LockGuard lock(mutex_);
  for (const Leg& leg : legs_) leg.inlet->abandon();
}

void FailoverLink::abandon_outlet() noexcept {
  const LockGuard lock(mutex_);
  for (const Leg& leg : legs_) leg.outlet->abandon();
  if (fallback_outlet_) fallback_outlet_->abandon();  // it may have a backlog after its leg has been dropped
}

bool FailoverLink::post(Outgoing& message) noexcept {
  Outlet& outlet = *legs_.back().outlet;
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

// Posts the committed messages that no leg has yet. True once there are none.
bool FailoverLink::replay() noexcept {
  if (!is_open_ || (is_zero_copy_cancelled_ && posted_ < committed_)) return false;
  for (; posted_ < committed_; ++posted_) {
    if (!post(outgoing(posted_))) return false;
  }
  return true;
}

Outlet* FailoverLink::begin_send() noexcept {
  if (!replay()) return nullptr;
  pending_owner_ = legs_.back().path.get();
  pending_outlet_ = legs_.back().outlet;
  return pending_outlet_;
}

std::byte* FailoverLink::reserve(size_t bytes) noexcept {
  const LockGuard lock(mutex_);
  Outlet* const outlet = begin_send();
  if (!outlet) return nullptr;
  std::byte* const slot = outlet->reserve(bytes);
  if (slot) outgoing(committed_) = {{slot, bytes}, std::nullopt};
  return slot;
}

Outlet::ZeroCopy FailoverLink::try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept {
  const LockGuard lock(mutex_);
  Outlet* const outlet = begin_send();
  if (!outlet) return ZeroCopy::kFull;
  const ZeroCopy answer = outlet->try_zero_copy(memory, hint);
  if (answer == ZeroCopy::kAccepted) outgoing(committed_) = {memory, hint};
  return answer;
}

void FailoverLink::commit(Label label) noexcept {
  const LockGuard lock(mutex_);
  outgoing(committed_).label = label;
  ++committed_;
  if (!pending_outlet_) return;
  pending_outlet_->commit(label);
  ++posted_;
  assert(posted_ == committed_);
}

// The fallback transport recovers by itself, so it delivers all that it is given, also after its leg is suspended.
uint64_t FailoverLink::delivered() const {
  const Path* const path = open_path();
  const size_t undelivered = path ? path->undelivered() : 0;
  assert(undelivered <= Path::kMaxUndelivered && undelivered <= posted_);
  return std::max(posted_ - undelivered, confirmed_);
}

size_t FailoverLink::unflushed() const noexcept {
  const LockGuard lock(mutex_);
  return committed_ - delivered();
}

// Ends the wait for acknowledgements once the peer has left with every message. The path must then let go of the
// caller's buffers, from which it might retransmit.
bool FailoverLink::apply_receipt() noexcept {
  if (receipt_ != committed_ || delivered() == committed_) return false;
  if (Path* path = open_path()) path->cancel_zero_copy();
  confirmed_ = committed_;
  posted_ = committed_;
  return true;
}

bool FailoverLink::progress() noexcept {
  const LockGuard lock(mutex_);
  const uint64_t before = posted_;
  replay();
  bool has_moved = posted_ != before;
  if (open_path()) has_moved |= legs_.back().outlet->progress();
  if (fallback_outlet_) has_moved |= fallback_outlet_->progress();
  has_moved |= apply_receipt();
  return has_moved;
}

Progress FailoverLink::flush() noexcept {
  if (progress()) return Progress::kMoved;
  const LockGuard lock(mutex_);
  const Progress of_fallback = fallback_outlet_ ? fallback_outlet_->flush() : Progress::kDone;
  if (of_fallback != Progress::kDone) return of_fallback;
  return delivered() < committed_ ? Progress::kBlocked : Progress::kDone;
}

void FailoverLink::cancel_paths() noexcept {
  is_zero_copy_cancelled_ = true;
  for (const Leg& leg : legs_) {
    if (leg.path) leg.path->cancel_zero_copy();
  }
}

void FailoverLink::cancel_zero_copy() noexcept {
  const LockGuard lock(mutex_);
  cancel_paths();
  if (fallback_) fallback_->cancel_zero_copy();
}

void FailoverLink::cancel_zero_copy_to_peer() noexcept {
  const LockGuard lock(mutex_);
  cancel_paths();
  if (fallback_) fallback_->cancel_zero_copy_to(peer_, lane_);
}

// The peer's receipt, or the end of its control connection, follows closely on the news that it has left.
bool FailoverLink::awaits_receipt_or_close() {
  constexpr Duration kMaxWait = std::chrono::seconds(1);
  const bool lacks_receipt = !receipt_ && delivered() < committed_;
  if (has_peer_closed_ || (is_open_ && !lacks_receipt)) return false;
  if (!close_deadline_) close_deadline_ = Clock::now() + kMaxWait;
  return Clock::now() < *close_deadline_;
}

bool FailoverLink::may_still_deliver() noexcept {
  const LockGuard lock(mutex_);
  if (awaits_receipt_or_close()) return true;
  Path* const path = open_path();
  if (path && path->may_still_deliver()) return true;
  return fallback_ && fallback_->may_still_deliver(peer_, lane_);
}

bool FailoverLink::is_quiescent() noexcept {
  const LockGuard lock(mutex_);
  bool is_quiescent = is_open_ && posted_ == committed_;
  if (Path* path = open_path()) is_quiescent &= path->is_quiescent();
  return is_quiescent;
}

void FailoverLink::arm() noexcept {
  const LockGuard lock(mutex_);
  if (Path* path = open_path()) path->arm();
}

void FailoverLink::add_events(std::pmr::vector<pollfd>& events) {
  const LockGuard lock(mutex_);
  if (Path* path = open_path()) path->add_events(events);
}

std::optional<std::string> FailoverLink::find_link_error(Time now) {
  const LockGuard lock(mutex_);
  if (const Leg* leg = leg_to_read(); leg && leg->path) {
    if (std::optional<std::string> error = leg->path->fatal_error()) return error;
  }
  if (Path* path = open_path(); path && !path_error_) path_error_ = path->find_error(now);
  if (fallback_) {
    const std::optional<Transport::LinkError> error = fallback_->find_link_error();
    if (error && error->peer == peer_) return error->reason;
  }
  return link_error_;
}

void FailoverLink::tick(Time now) {
  const LockGuard lock(mutex_);
  drop_drained_leg();
  if (Path* path = open_path()) path->tick(now);
}

std::optional<std::string> FailoverLink::path_error() const {
  const LockGuard lock(mutex_);
  return path_error_;
}

size_t FailoverLink::rails() const {
  const LockGuard lock(mutex_);
  const Path* const path = open_path();
  return path ? path->rails() : 0;
}

FailoverLink::ResumePoint FailoverLink::suspend() {
  const LockGuard lock(mutex_);
  assert(is_open_);
  Leg& leg = legs_.back();
  posted_ = delivered();
  leg.end = std::max(leg.begin, taken_ + (peeked_ ? 1 : 0));
  if (leg.path) leg.path->close();
  is_open_ = false;
  pending_outlet_ = nullptr;
  path_error_.reset();
  return {posted_, leg.end};
}

void FailoverLink::check_count(uint64_t taken_by_peer) const {
  if (taken_by_peer > committed_) throw Error(hcclRemoteError, "rank {} counts messages that were never sent", peer_);
}

void FailoverLink::resync(ResumePoint theirs) {
  const LockGuard lock(mutex_);
  assert(!is_open_);
  check_count(theirs.taken);
  legs_.back().end = std::max(legs_.back().end, theirs.delivered);
  posted_ = std::max(posted_, theirs.taken);
}

void FailoverLink::open_leg(std::unique_ptr<Path> path, Inlet& inlet, Outlet& outlet) {
  assert(!is_open_);
  legs_.push_back({std::move(path), &inlet, &outlet, legs_.empty() ? 0 : legs_.back().end});
  is_open_ = true;
  link_error_.reset();
}

void FailoverLink::resume(std::unique_ptr<Path> path) {
  const LockGuard lock(mutex_);
  Inlet& inlet = path->inlet();
  Outlet& outlet = path->outlet();
  open_leg(std::move(path), inlet, outlet);
}

void FailoverLink::resume(Transport& fallback) {
  const LockGuard lock(mutex_);
  fallback_ = &fallback;
  fallback_outlet_ = &fallback.outlet({&peer_, 1}, lane_);
  open_leg(nullptr, fallback.inlet(peer_, lane_), *fallback_outlet_);
}

void FailoverLink::give_up(std::string reason) {
  const LockGuard lock(mutex_);
  link_error_ = std::move(reason);
}

uint64_t FailoverLink::taken() const {
  const LockGuard lock(mutex_);
  return taken_;
}

void FailoverLink::on_receipt(uint64_t taken_by_peer) {
  const LockGuard lock(mutex_);
  check_count(taken_by_peer);
  receipt_ = taken_by_peer;
}

void FailoverLink::on_peer_closed(bool awaits_resume_point) {
  const LockGuard lock(mutex_);
  has_peer_closed_ = true;
  if (awaits_resume_point) legs_.back().end = kEndless;
}

}  // namespace hccl::platform
