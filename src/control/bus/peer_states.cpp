#include "control/bus/peer_states.h"

#include <cassert>

namespace hccl::control {

FailedRanks PeerStates::left() const {
  const LockGuard lock(mutex_);
  return left_;
}

FailedRanks PeerStates::lost() const {
  const LockGuard lock(mutex_);
  return lost_;
}

FailedRanks PeerStates::gone() const {
  const LockGuard lock(mutex_);
  FailedRanks gone = lost_;
  gone.merge(left_);
  return gone;
}

std::string PeerStates::why_unreached(int peer) const {
  const LockGuard lock(mutex_);
  const auto found = why_unreached_.find(peer);
  return found == why_unreached_.end() ? "" : found->second;
}

void PeerStates::set_why_unreached(int peer, std::string why) {
  const LockGuard lock(mutex_);
  why_unreached_[peer] = std::move(why);
}

// It comes after whatever may throw, because the observers hear of an exit only as it is set.
void PeerStates::set_exit(int peer, PeerExit how) {
  assert(how != PeerExit::kNone);
  if (exit_of(peer) != PeerExit::kNone) return;
  if (how == PeerExit::kAborted || is_death(how)) has_losses_ = true;
  exits_[static_cast<size_t>(peer)] = how;
}

void PeerStates::record_disconnect(int peer, PeerExit how, bool has_successor) {
  assert(is_orderly(how));
  disconnected_.insert(peer);
  add_left(peer, has_successor ? FailedRanks::Kind::kLeft : FailedRanks::Kind::kExited);
  set_exit(peer, how);
}

void PeerStates::record_close(int peer, PeerExit how) {
  closed_.insert(peer);
  set_exit(peer, how);
}

void PeerStates::add_left(int rank, FailedRanks::Kind kind) {
  const LockGuard lock(mutex_);
  const bool has_changed = left_.add(rank, kind);
  if (has_changed) ++view_number_;
}

bool PeerStates::add_lost(const FailedRanks& ranks) {
  const LockGuard lock(mutex_);
  bool has_changed = false;
  for (const auto& [rank, kind] : ranks.all()) {
    if (!left_.contains(rank)) has_changed |= lost_.add(rank, kind);
  }
  if (has_changed) ++view_number_;
  return has_changed;
}

}  // namespace hccl::control
