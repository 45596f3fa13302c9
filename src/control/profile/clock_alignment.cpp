#include "control/profile/clock_alignment.h"

#include "base/process.h"
#include "control/wire.h"

namespace hccl {
namespace {

constexpr int kNoParent = -1;
constexpr int kChildren = 8;

struct ProcessClock {
  std::mutex mutex;
  Duration offset{};
  int ranks = 0;  // of the communicator that measures it
  uint64_t communicator = 0;
};

}  // namespace

ClockAlignment::ClockAlignment(int rank, const Roster& roster, Switchboard& switchboard, const Supervisor& supervisor)
    : parent_(rank == 0 ? kNoParent : (rank - 1) / kChildren),
      roster_(roster),
      shares_clock_with_parent_(rank > 0 && roster[rank].machine == roster[parent_].machine),
      switchboard_(switchboard),
      supervisor_(supervisor) {}

Duration ClockAlignment::offset() {
  auto& clock = process_local<ProcessClock>();
  const std::lock_guard lock(clock.mutex);
  return clock.offset;
}

void ClockAlignment::publish(Duration offset) {
  offset_ = offset;
  measured_.notify_all();
  for (const auto& [peer, asked] : std::exchange(unanswered_, {})) answer(peer, asked);

  auto& clock = process_local<ProcessClock>();
  const std::lock_guard lock(clock.mutex);
  if (roster_.size() <= clock.ranks && roster_[0].endpoint != clock.communicator) return;
  clock.offset = offset;
  clock.ranks = roster_.size();
  clock.communicator = roster_[0].endpoint;
}

void ClockAlignment::refresh() {
  const std::lock_guard lock(mutex_);
  refresh_locked();
}

void ClockAlignment::refresh_locked() {
  constexpr Duration kLifetime = std::chrono::seconds(2);
  if (measurement_ || (offset_ && Clock::now() < started_ + kLifetime)) return;
  started_ = Clock::now();
  if (parent_ == kNoParent) return publish({});
  if (supervisor_.has_left(parent_)) return;
  measurement_.emplace();
  ask();
}

bool ClockAlignment::await_first() {
  constexpr Duration kPatience = std::chrono::seconds(2);
  std::unique_lock lock(mutex_);
  refresh_locked();
  return measured_.wait_for(lock, kPatience, [&] { return offset_ || !measurement_; }) && offset_;
}

void ClockAlignment::ask() { switchboard_.post(parent_, encode(Note::kClockQuery, Clock::now())); }

void ClockAlignment::answer(int peer, Time asked) {
  if (offset_) {
    switchboard_.send(peer, encode(Note::kClockAnswer, asked, Clock::now(), *offset_));
  } else {
    unanswered_[peer] = asked;
  }
}

// The parent read its clock between this rank's two readings. The quickest trips each way give the narrowest bounds.
void ClockAlignment::hear_answer(Reader& note) {
  constexpr int kRounds = 12;
  const Time heard = Clock::now();
  const auto read_time = [&] {
    const auto time = note.get<Duration>();
    if (time > Duration::max() / 8 || time < Duration::min() / 8) throw Malformed();
    return time;
  };
  const Time asked(read_time());
  const Time theirs(read_time());
  const Duration their_offset = read_time();
  if (!measurement_) return;
  auto& [rounds, least, most] = *measurement_;
  least = std::max(least, theirs - heard);
  most = std::min(most, theirs - asked);
  if (++rounds < kRounds) return ask();
  // One machine has one clock, unless a time namespace shifts it.
  const bool is_same_clock = shares_clock_with_parent_ && least <= Duration() && most >= Duration();
  const Duration ahead = is_same_clock ? Duration() : (least + most) / 2;
  measurement_.reset();
  publish(their_offset + ahead);
}

void ClockAlignment::on_note(int peer, Note kind, Reader rest) {
  if (kind != Note::kClockQuery && kind != Note::kClockAnswer) return;
  const std::lock_guard lock(mutex_);
  if (kind == Note::kClockAnswer) return hear_answer(rest);
  answer(peer, rest.get<Time>());
  refresh_locked();
}

}  // namespace hccl
