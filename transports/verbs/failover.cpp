#include "verbs/failover.h"

#include <algorithm>

namespace hccl::verbs {

Failover::Failover(int peer, Lane lane, Circuit circuit, Registry& registry)
    : peer_(peer), lane_(lane), registry_(registry) {
  resume(std::move(circuit));
}

const Failover::Leg* Failover::leg_to_read() const {
  const auto found = std::ranges::find_if(legs_, [&](const Leg& leg) { return taken_ < leg.end; });
  return found == legs_.end() ? nullptr : &*found;
}

// On a thread of its own, since destroying a queue pair can take seconds while its packets are stuck.
void Failover::drop_used_leg() {
  Leg& oldest = legs_.front();
  // A message that has yet to be sent again may lie in its ring.
  const bool is_needed =
      taken_ < oldest.end || handed_over_ < committed_ || (oldest.rdma && oldest.rdma.get() == drafts_owner_);
  const bool is_busy = disposal_.valid() && disposal_.wait_for(Duration::zero()) != std::future_status::ready;
  if (legs_.size() == 1 || !is_open_ || is_needed || is_busy) return;
  disposal_ = std::async(std::launch::async, [rdma = std::move(oldest.rdma)]() mutable { rdma.reset(); });
  legs_.pop_front();
}

const Message* Failover::peek(size_t expected_bytes, std::byte* landing) noexcept {
  const std::lock_guard lock(mutex_);
  const Leg* const leg = leg_to_read();
  const Message* const message = leg ? leg->inlet->peek(expected_bytes, landing) : nullptr;
  if (message) peeked_ = leg->inlet;
  return message;
}

bool Failover::release() noexcept {
  const std::lock_guard lock(mutex_);
  ++taken_;
  return std::exchange(peeked_, nullptr)->release();
}

void Failover::abandon() noexcept {
  const std::lock_guard lock(mutex_);
  for (const Leg& leg : legs_) {
    if (leg.rdma) {
      leg.rdma->circuit.stop_awaiting();
    } else {
      leg.inlet->abandon();
      leg.outlet->abandon();
    }
  }
}

bool Failover::hand_over(Outgoing& message) noexcept {
  Outlet& outlet = *legs_.back().outlet;
  const Offer answer = message.loan ? outlet.offer(message.payload, *message.loan) : Offer::kRefused;
  if (answer == Offer::kNoRoom) return false;
  if (answer == Offer::kRefused) {
    std::byte* const slot = outlet.reserve(message.payload.size());
    if (!slot) return false;
    std::ranges::copy(message.payload, slot);
    message = {{slot, message.payload.size()}, std::nullopt, message.label};
  }
  outlet.commit(message.label);
  return true;
}

// Whether all that was committed is on a leg.
bool Failover::catch_up() noexcept {
  if (!is_open_ || (is_withdrawn_ && handed_over_ < committed_)) return false;
  while (handed_over_ < committed_ && hand_over(outgoing_[handed_over_ % outgoing_.size()])) ++handed_over_;
  return handed_over_ == committed_;
}

Outlet* Failover::start_draft() noexcept {
  if (!catch_up()) return nullptr;
  drafts_owner_ = legs_.back().rdma.get();
  return drafted_on_ = legs_.back().outlet;
}

std::byte* Failover::reserve(size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  Outlet* const outlet = start_draft();
  std::byte* const slot = outlet ? outlet->reserve(bytes) : nullptr;
  if (slot) outgoing_[committed_ % outgoing_.size()] = {{slot, bytes}, std::nullopt};
  return slot;
}

Outlet::Offer Failover::offer(std::span<const std::byte> memory, Cargo cargo) noexcept {
  const std::lock_guard lock(mutex_);
  Outlet* const outlet = start_draft();
  const Offer answer = outlet ? outlet->offer(memory, cargo) : Offer::kNoRoom;
  if (answer == Offer::kAccepted) outgoing_[committed_ % outgoing_.size()] = {memory, cargo};
  return answer;
}

void Failover::commit(Label label) noexcept {
  const std::lock_guard lock(mutex_);
  outgoing_[committed_++ % outgoing_.size()].label = label;
  if (!drafted_on_) return;
  drafted_on_->commit(label);
  ++handed_over_;
}

// A detour has a failover of its own, so it delivers all that it is given, also after its leg has been cut.
uint64_t Failover::delivered() const {
  const Rdma* const rdma = open_circuit();
  return handed_over_ - (rdma ? rdma->outlet.unsettled() : 0);
}

size_t Failover::unsettled() const noexcept {
  const std::lock_guard lock(mutex_);
  return committed_ - delivered();
}

bool Failover::push() noexcept {
  const std::lock_guard lock(mutex_);
  const uint64_t before = handed_over_;
  catch_up();
  bool has_moved = handed_over_ != before;
  if (Rdma* rdma = open_circuit()) has_moved |= rdma->outlet.push();
  if (detours_outlet_) has_moved |= detours_outlet_->push();
  return has_moved;
}

Progress Failover::settle() noexcept {
  if (push()) return Progress::kMoved;
  const std::lock_guard lock(mutex_);
  const Progress detoured = detours_outlet_ ? detours_outlet_->settle() : Progress::kDone;
  return detoured == Progress::kDone && delivered() < committed_ ? Progress::kBlocked : detoured;
}

void Failover::withdraw_loans() noexcept {
  const std::lock_guard lock(mutex_);
  is_withdrawn_ = true;
  if (detour_) detour_->withdraw_loans();
  if (Rdma* rdma = open_circuit()) {
    rdma->outlet.withdraw_loans();
    rdma->inlet.withdraw_landing();
  }
}

bool Failover::may_still_deliver() noexcept {
  const std::lock_guard lock(mutex_);
  Rdma* const rdma = open_circuit();
  if (rdma && rdma->circuit.may_still_acknowledge(Clock::now())) return true;
  return detour_ && detour_->may_still_deliver(peer_, lane_);
}

bool Failover::is_quiet() noexcept {
  const std::lock_guard lock(mutex_);
  bool is_quiet = is_open_ && handed_over_ == committed_;
  if (Rdma* rdma = open_circuit()) {
    rdma->circuit.poll();
    for (const auto& rail : rdma->circuit.rails()) is_quiet &= rail->is_quiet();
  }
  return is_quiet;
}

void Failover::arm() noexcept {
  const std::lock_guard lock(mutex_);
  if (Rdma* rdma = open_circuit()) {
    for (const auto& rail : rdma->circuit.rails()) rail->arm();
  }
}

std::optional<std::string> Failover::find_breakage(Time now) {
  // The device may take a minute to give up, and never does if its own link is down.
  constexpr Duration kPatience = std::chrono::seconds(1);
  const std::lock_guard lock(mutex_);
  if (const Leg* leg = leg_to_read(); leg && leg->rdma && leg->rdma->inlet.has_met_garbage()) {
    return "a message has an impossible header";
  }
  if (Rdma* rdma = open_circuit(); rdma && !trouble_) trouble_ = rdma->circuit.find_breakage(now, kPatience);
  if (const auto broken = detour_ ? detour_->find_breakage() : std::nullopt; broken && broken->peer == peer_) {
    return broken->reason;
  }
  return breakage_;
}

void Failover::review(Time now) {
  const std::lock_guard lock(mutex_);
  drop_used_leg();
  if (Rdma* rdma = open_circuit()) rdma->circuit.review_shares(now);
}

std::optional<std::string> Failover::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

size_t Failover::rails() const {
  const std::lock_guard lock(mutex_);
  const Rdma* const rdma = open_circuit();
  return rdma ? rdma->circuit.rails().size() : 0;
}

Failover::Tally Failover::cut() {
  const std::lock_guard lock(mutex_);
  Leg& leg = legs_.back();
  handed_over_ = delivered();
  leg.end = std::max(leg.begin, taken_ + (peeked_ ? 1 : 0));
  if (leg.rdma) {
    leg.rdma->circuit.close("it has been replaced");
    leg.rdma->outlet.withdraw_loans();
    leg.rdma->inlet.withdraw_landing();
  }
  is_open_ = false;
  drafted_on_ = nullptr;
  trouble_.reset();
  return {handed_over_, leg.end};
}

void Failover::agree(Tally theirs) {
  const std::lock_guard lock(mutex_);
  if (theirs.taken > committed_) throw Error(hcclRemoteError, "rank {} counts messages that were never sent", peer_);
  legs_.back().end = std::max(legs_.back().end, theirs.delivered);
  handed_over_ = std::max(handed_over_, theirs.taken);
}

void Failover::open(std::unique_ptr<Rdma> rdma, Inlet& inlet, Outlet& outlet) {
  legs_.push_back({std::move(rdma), &inlet, &outlet, legs_.empty() ? 0 : legs_.back().end});
  is_open_ = true;
  breakage_.reset();
}

void Failover::resume(Circuit circuit) {
  auto rdma = std::make_unique<Rdma>(peer_, std::move(circuit), registry_);
  Rdma& parts = *rdma;
  const std::lock_guard lock(mutex_);
  open(std::move(rdma), parts.inlet, parts.outlet);
}

void Failover::resume(Transport& detour) {
  const std::lock_guard lock(mutex_);
  detour_ = &detour;
  detours_outlet_ = &detour.outlet({&peer_, 1}, lane_);
  open(nullptr, detour.inlet(peer_, lane_), *detours_outlet_);
}

void Failover::give_up(std::string reason) {
  const std::lock_guard lock(mutex_);
  breakage_ = std::move(reason);
}

void Failover::on_departure() {
  const std::lock_guard lock(mutex_);
  legs_.back().end = kEndless;
}

}  // namespace hccl::verbs
