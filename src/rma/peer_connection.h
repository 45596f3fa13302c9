#pragma once

#include "rma/initiator.h"
#include "rma/target.h"

namespace hccl::rma {

// RMA with one peer, in both directions, over one lane's links. Only its Worker's thread uses it and its parts, so they
// have no locks. Any exception ends the connection.
//
//   Initiator (this rank's requests)  --+-->  Sender    --> outlet
//   Target (the peer's requests)      --+<--  Receiver  <-- inlet
class PeerConnection {
 public:
  PeerConnection(const ConnectionEnv& env, WorkerCallbacks& callbacks, const Registry& registry);
  PeerConnection(const PeerConnection&) = delete;
  PeerConnection& operator=(const PeerConnection&) = delete;

  void add(std::shared_ptr<RequestState> request_state) { initiator_.add(std::move(request_state)); }
  void on_deregister() { region_cache_.on_deregister(); }
  bool advance();

  bool awaits_peer() const { return is_within_transfer() || !sender_.is_idle(); }
  // Whether it can be closed without cancelling a zero-copy send or a posted receive.
  bool can_close_cleanly() noexcept {
    return !is_within_transfer() && sender_.backlog() == 0 &&
           (!region_cache_.has_zero_copy_pending() || sender_.try_flush());
  }
  // Whether an intra-node peer is reading this rank's zero-copy sends, and will be for a good while.
  bool keeps_peer_busy() const;
  bool is_invalidating() const { return receiver_.is_invalidating(); }
  platform::Transport& transport() const { return env_.transport; }
  // Delivers the notes whose responses are sent but not yet flushed. The peer may have seen those, and left because of
  // them.
  void deliver_last_notes() noexcept;
  // Fails all requests. Call it once neither the link nor the device touches their memory.
  void close(const Error& why) noexcept;

 private:
  bool is_within_transfer() const { return !initiator_.is_idle() || !target_.is_idle(); }
  bool receive_next();
  bool evict_deregistered();

  ConnectionEnv env_;
  RegionCache region_cache_;
  Sender sender_;
  Receiver receiver_;
  Initiator initiator_;
  Target target_;
};

}  // namespace hccl::rma
