#pragma once

#include <atomic>
#include <map>
#include <set>

#include "base/mutex.h"
#include "control/bus/failed_ranks.h"

namespace hccl::control {

// Why a peer is gone. The peer itself sends kDestroyed, kAborted or kExited in its Disconnect. This rank infers the
// rest.
enum class PeerExit : uint8_t {
  kNone,
  kDestroyed,
  kAborted,
  kExited,       // its process has called exit(0) without destroying the communicator
  kDied,         // it sent no Disconnect, and its kernel has closed a connection
  kUnreachable,  // it no longer listens, but nobody saw it go
  kRefusing,     // it reset the connection and refuses new ones, as after an exit or behind a firewall
  kSilent,       // its host has not answered in time, so it may still be running
};

constexpr bool is_orderly(PeerExit how) {
  return how == PeerExit::kDestroyed || how == PeerExit::kAborted || how == PeerExit::kExited;
}
constexpr bool is_death(PeerExit how) {
  return how == PeerExit::kDied || how == PeerExit::kRefusing || how == PeerExit::kSilent;
}

// The one record of which peers are gone, and why. The control thread alone writes it. It has two parts.
//
// What this rank has seen. A peer passes these stages, of which it may skip the first three:
//
//   expected      it is known to be leaving, so one refused connection proves its exit
//   disconnected  its Disconnect has arrived, so it needs no more data
//   given up      no new connection is made or accepted, but what has arrived is still read
//   closed        its control connection has been read to its end, or has been fenced
//
// exit_of() is set by the Disconnect, or else at the close. So a call never fails while the peer's last message is
// unread.
//
// The membership view, which also has what other ranks report. Consensus runs on it, and Membership decides what enters
// it:
//
//   left  ranks that have disconnected, or have probably left in good order like others before them
//   lost  ranks that this rank or another has given up
class PeerStates {
 public:
  explicit PeerStates(int ranks) : exits_(static_cast<size_t>(ranks)) {}

  // From any thread.
  PeerExit exit_of(int peer) const noexcept { return exits_[static_cast<size_t>(peer)]; }
  // Whether any rank is said to have died or aborted. The ranks may then rightly stop at different calls.
  bool has_losses() const { return has_losses_; }
  FailedRanks left() const;
  FailedRanks lost() const;
  FailedRanks gone() const;  // both
  // For a peer on another host without a direct path: what has become of each of its addresses. Else empty.
  std::string why_unreached(int peer) const;

  // The rest is for the control thread.
  void expect_exit(int peer) { expected_.insert(peer); }
  bool is_expected_to_exit(int peer) const { return expected_.contains(peer); }
  void record_disconnect(int peer, PeerExit how, bool has_successor);
  bool has_disconnected(int peer) const { return disconnected_.contains(peer); }
  // The first reason stands, and is returned.
  PeerExit give_up(int peer, PeerExit how) { return given_up_.emplace(peer, how).first->second; }
  bool is_given_up(int peer) const { return given_up_.contains(peer); }
  void record_close(int peer, PeerExit how);
  bool is_closed(int peer) const { return closed_.contains(peer); }
  void set_why_unreached(int peer, std::string why);

  void add_left(int rank, FailedRanks::Kind kind);
  // Leaves out the ranks that have left. Returns whether lost() has changed.
  bool add_lost(const FailedRanks& ranks);
  // A peer has reported lost ranks, whether or not they enter this view.
  void record_loss_report() { has_losses_ = true; }
  // Grows with each change of gone().
  uint64_t view_number() const { return view_number_; }

 private:
  void set_exit(int peer, PeerExit how);

  std::vector<std::atomic<PeerExit>> exits_;
  std::atomic<bool> has_losses_{false};

  std::set<int> expected_;
  std::set<int> disconnected_;
  std::map<int, PeerExit> given_up_;
  std::set<int> closed_;
  uint64_t view_number_ = 0;

  mutable Mutex mutex_;
  FailedRanks left_ GUARDED_BY(mutex_);
  FailedRanks lost_ GUARDED_BY(mutex_);
  std::map<int, std::string> why_unreached_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
