#include "profile/clock_alignment.h"

#include "base/mutex.h"
#include "base/process.h"

namespace hccl::profile {
namespace {

constexpr int kClockRounds = 12;

struct ProcessClock {
  Mutex mutex;
  Duration offset GUARDED_BY(mutex) = {};
  const ClockAlignment* owner GUARDED_BY(mutex) = nullptr;
  int owner_ranks GUARDED_BY(mutex) = 0;
};

}  // namespace

ClockAlignment::ClockAlignment(int rank, int previous_rank, const control::PeerTable& peer_table,
                               control::ControlBus& bus)
    : is_first_(rank == 0),
      previous_rank_(previous_rank),
      shares_machine_with_previous_(peer_table[rank].machine == peer_table[previous_rank].machine),
      ranks_(peer_table.size()),
      bus_(bus) {
  bus.add_observer(*this);
  bus.on<ClockQuery>(std::bind_front(&ClockAlignment::on_query, this));
  bus.on<ClockReply>(std::bind_front(&ClockAlignment::on_reply, this));
}

ClockAlignment::~ClockAlignment() {
  auto& clock = process_local<ProcessClock>();
  const LockGuard lock(clock.mutex);
  if (clock.owner == this) clock.owner = nullptr;
}

Duration ClockAlignment::offset() {
  auto& clock = process_local<ProcessClock>();
  const LockGuard lock(clock.mutex);
  return clock.offset;
}

void ClockAlignment::publish(Duration offset) {
  offset_ = offset;
  measured_.notify_all();
  for (const auto& [peer, asked] : std::exchange(unanswered_, {})) send_reply(peer, asked);

  auto& clock = process_local<ProcessClock>();
  const LockGuard lock(clock.mutex);
  if (clock.owner && clock.owner != this && clock.owner_ranks >= ranks_) return;
  clock.offset = offset;
  clock.owner = this;
  clock.owner_ranks = ranks_;
}

void ClockAlignment::refresh() {
  const LockGuard lock(mutex_);
  refresh_locked();
}

void ClockAlignment::refresh_locked() {
  constexpr Duration kLifetime = std::chrono::seconds(2);
  if (is_cut_off_ || measurement_ || (offset_ && SteadyClock::now() < started_ + kLifetime)) return;
  started_ = SteadyClock::now();
  if (is_first_) return publish(offset());  // so that a successor keeps its job's time
  measurement_ = Measurement();
  send_query();
}

bool ClockAlignment::await_first() {
  constexpr Duration kMaxWait = std::chrono::seconds(2);
  UniqueLock lock(mutex_);
  refresh_locked();
  wait_until(measured_, lock, Clock::now() + kMaxWait, [&]() REQUIRES(mutex_) { return offset_ || is_cut_off_; });
  return offset_.has_value();
}

// Only the last round waits for the predecessor's own offset, so all ranks measure at the same time.
void ClockAlignment::send_query() {
  const bool is_last = measurement_ && measurement_->rounds + 1 == kClockRounds;
  bus_.post(previous_rank_, ClockQuery{SteadyClock::now(), is_last});
}

void ClockAlignment::send_reply(int peer, Timestamp asked) {
  bus_.send(peer, ClockReply{asked, SteadyClock::now(), offset_.value_or(Duration())});
}

// The peer read its clock between this rank's two readings. The quickest trips each way give the narrowest bounds.
void ClockAlignment::on_reply(int /*peer*/, const ClockReply& reply) {
  const LockGuard lock(mutex_);
  const Timestamp heard = SteadyClock::now();
  for (const Duration time : {reply.asked.time_since_epoch(), reply.answered.time_since_epoch(), reply.offset}) {
    if (time > Duration::max() / 8 || time < Duration::min() / 8) throw Malformed();
  }
  if (!measurement_) return;
  auto& [rounds, min_ahead, max_ahead] = *measurement_;
  min_ahead = std::max(min_ahead, reply.answered - heard);
  max_ahead = std::min(max_ahead, reply.answered - reply.asked);
  ++rounds;
  if (rounds < kClockRounds) return send_query();
  // One machine has one clock, unless a time namespace shifts it.
  const bool is_same_clock = shares_machine_with_previous_ && min_ahead <= Duration() && max_ahead >= Duration();
  const Duration ahead = is_same_clock ? Duration() : (min_ahead + max_ahead) / 2;
  measurement_.reset();
  publish(reply.offset + ahead);
}

void ClockAlignment::on_query(int peer, const ClockQuery& query) {
  const LockGuard lock(mutex_);
  refresh_locked();
  if (query.needs_offset && !offset_) {
    unanswered_[peer] = query.asked;
  } else {
    send_reply(peer, query.asked);
  }
}

void ClockAlignment::on_peer_closed(int peer) {
  if (peer != previous_rank_ || is_first_) return;
  const LockGuard lock(mutex_);
  is_cut_off_ = true;
  measured_.notify_all();
}

}  // namespace hccl::profile
