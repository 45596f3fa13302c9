#pragma once

#include "comm/session.h"
#include "control/bootstrap/bootstrap_handle.h"

namespace hccl::comm {

// Re-bootstrap: establishes a new session from the ranks of an old one, the parent. It needs neither the excluded ranks
// nor the parent's data links, so it works after a failure. Each case ends in Session::establish():
//
//   case            members                        out-of-band allgather           runs on
//   shrink, subset  listed by the caller           OobViaControl, on the parent's  the new communicator's setup thread
//                                                  control connections
//   grow            the parent's, then new ranks   OobViaRoot, at a new root       likewise
//   recovery        the survivors, by consensus    OobViaControl                   the caller's thread
//
// That thread blocks, while the parent's control thread moves the messages. A session tag keeps the messages of
// different re-bootstraps of one parent apart. The state that the two threads share is in RecoveryService, under its
// lock.
//
// Recovery does what MPI_Comm_shrink does in ULFM. It alternates consensus and bootstrap:
//
//   1. A quorum agrees on the failed ranks, the completed calls, and whether all hold a new session.
//   2. If all hold one, and the survivors are still its members, recovery is done.
//   3. Otherwise each drops its new session, if any, re-bootstraps among the survivors, and goes back to 1.
//
// It fails if this rank is among the failed, if fewer than HCCL_MIN_RANKS are left, or if the same survivors fail to
// bootstrap three times.

// Gives the same tag on all `members`, if each calls it once for each re-bootstrap of that list.
uint64_t next_session_tag(Session& parent, std::span<const int> members);

// `members` are in their new order, and include this rank. All of them pass the same `session_tag`.
// `is_awaited` says whether the program does nothing but wait for this.
std::shared_ptr<Session> rebootstrap(
    Session& parent, std::span<const int> members, uint64_t session_tag, const Settings& settings,
    const Deadline& deadline, const std::function<bool()>& is_awaited = [] { return true; });

// The new ranks are numbered after the parent's. All bootstrap through `given`, or else through the id that a rank has
// published with RecoveryService::publish_grow_id().
std::shared_ptr<Session> rebootstrap_with_new_ranks(Session& parent, int ranks,
                                                    const std::optional<control::BootstrapHandle>& given,
                                                    uint64_t session_tag, const Settings& settings,
                                                    const Deadline& deadline);

std::vector<int> all_ranks_of(const Session& session);

struct Recovery {
  std::shared_ptr<Session> session;
  std::vector<int> members;
  uint64_t completed_calls;
};

// Runs the recovery loop above. No call may be running on `parent`.
Recovery recover(Session& parent, const Deadline& deadline);

}  // namespace hccl::comm
