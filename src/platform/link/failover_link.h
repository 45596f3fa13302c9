#pragma once

// Failover: both directions of a lane, which survive the failure of their connection. The link counts its messages, and
// sends them over a series of legs. A leg runs over a Path of the lane's own transport, or over the fallback transport
// (TCP). control::LinkFailover decides when to change, and carries the out-of-band messages:
//
//   the end that sees path_error()                      the other end
//   suspend()       -- LinkSuspend(ResumePoint) -->     suspend(), resync()
//   resync()        <-- LinkSuspend(ResumePoint) --
//   resume()        <-- LinkResume, from the leader --> resume()
//
// The leader starts the same sequence to fail back, once it has a path with more rails.
//
// In each direction, both ends compute the same switch point: the larger of the sender's `delivered` and the receiver's
// `taken`. The receiver takes the messages before that point from the old leg, which stays in legs_ until it is
// drained. The sender replays the others on the new leg. It keeps no copies for that: a payload is still in the old
// path's buffer, or in the caller's. Between suspend() and resume(), senders see backpressure.
//
// One thread at a time uses the link, while the control thread changes its legs. mutex_ also guards the paths.
// The lock order is FailoverTransport's mutex, this one, then the fallback transport's.

#include <deque>
#include <future>
#include <memory>

#include "base/mutex.h"
#include "platform/link/path.h"
#include "platform/link/transport.h"

namespace hccl::platform {

// Inlet and Outlet both have abandon(). These give the two a name each, so that one class can tell them apart.
class InletSide : public Inlet {
  void abandon() noexcept final { abandon_inlet(); }
  virtual void abandon_inlet() noexcept = 0;
};
class OutletSide : public Outlet {
  void abandon() noexcept final { abandon_outlet(); }
  virtual void abandon_outlet() noexcept = 0;
};

class FailoverLink final : public InletSide, public OutletSide {
 public:
  struct ResumePoint {
    uint64_t delivered;  // of this end's messages, which the peer can still take from the old leg
    uint64_t taken;      // of the peer's
  };

  FailoverLink(int peer, Lane lane, std::unique_ptr<Path> path);

  const Message* peek(size_t expected_bytes, std::byte* destination) noexcept override;
  bool release() noexcept override;

  std::byte* reserve(size_t bytes) noexcept override;
  ZeroCopy try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept override;
  void commit(Label label) noexcept override;
  Progress flush() noexcept override;
  bool progress() noexcept override;
  size_t unflushed() const noexcept override;
  int awaited_peer() const noexcept override { return peer_; }

  // The link's part in the transport's functions.
  void cancel_zero_copy() noexcept;
  // The same for a peer that has left, which spares the fallback transport's other links.
  void cancel_zero_copy_to_peer() noexcept;
  bool may_still_deliver() noexcept;
  bool is_quiescent() noexcept;
  void arm() noexcept;
  void add_events(std::pmr::vector<pollfd>& events);
  // Why the link has failed for good, if it has. A failed path can be replaced, and shows only in path_error().
  std::optional<std::string> find_link_error(Time now);

  // The rest is for the control thread.

  void tick(Time now);
  std::optional<std::string> path_error() const;
  // 0 on the fallback transport, and while the link is suspended.
  size_t rails() const;

  // Both ends call suspend(), resync() and one resume(), in this order.
  ResumePoint suspend();
  void resync(ResumePoint theirs);
  void resume(std::unique_ptr<Path> path);
  void resume(Transport& fallback);
  void give_up(std::string reason);

  // A rank that leaves gives each peer a receipt, which stands in for a lost last acknowledgement.
  uint64_t taken() const;
  void on_receipt(uint64_t taken_by_peer);
  // Called when the peer's control connection has ended. If its ResumePoint never came, all that it sent is on the old
  // leg.
  void on_peer_closed(bool awaits_resume_point);

 private:
  static constexpr uint64_t kEndless = UINT64_MAX;

  struct Leg {
    std::unique_ptr<Path> path;  // null for the fallback transport
    Inlet* inlet;
    Outlet* outlet;
    uint64_t begin;  // of the incoming messages that it carries
    uint64_t end = kEndless;
  };

  struct Outgoing {
    std::span<const std::byte> payload;
    std::optional<PayloadHint> zero_copy;
    Label label{};
  };

  void abandon_inlet() noexcept override;
  void abandon_outlet() noexcept override;

  void open_leg(std::unique_ptr<Path> path, Inlet& inlet, Outlet& outlet) REQUIRES(mutex_);
  Path* open_path() const REQUIRES(mutex_) { return is_open_ ? legs_.back().path.get() : nullptr; }
  const Leg* leg_to_read() const REQUIRES(mutex_);
  void drop_drained_leg() REQUIRES(mutex_);
  Outgoing& outgoing(uint64_t number) REQUIRES(mutex_) { return outgoing_[number % outgoing_.size()]; }
  uint64_t delivered() const REQUIRES(mutex_);
  void cancel_paths() noexcept REQUIRES(mutex_);
  bool post(Outgoing& message) noexcept REQUIRES(mutex_);
  bool replay() noexcept REQUIRES(mutex_);
  Outlet* begin_send() noexcept REQUIRES(mutex_);
  bool apply_receipt() noexcept REQUIRES(mutex_);
  bool awaits_receipt_or_close() REQUIRES(mutex_);
  void check_count(uint64_t taken_by_peer) const REQUIRES(mutex_);

  int peer_;
  Lane lane_;

  mutable Mutex mutex_;
  std::deque<Leg> legs_ GUARDED_BY(mutex_);
  bool is_open_ GUARDED_BY(mutex_) = false;  // the last of them
  Transport* fallback_ GUARDED_BY(mutex_) = nullptr;
  Outlet* fallback_outlet_ GUARDED_BY(mutex_) = nullptr;
  std::optional<std::string> path_error_ GUARDED_BY(mutex_);
  std::optional<std::string> link_error_ GUARDED_BY(mutex_);

  uint64_t taken_ GUARDED_BY(mutex_) = 0;
  Inlet* peeked_ GUARDED_BY(mutex_) = nullptr;  // the inlet whose message awaits release()

  // The extra one is the message before its commit().
  std::array<Outgoing, Path::kMaxUndelivered + 1> outgoing_ GUARDED_BY(mutex_);
  Outlet* pending_outlet_ GUARDED_BY(mutex_) = nullptr;  // null once its leg has been suspended
  const Path* pending_owner_ GUARDED_BY(mutex_) = nullptr;
  uint64_t committed_ GUARDED_BY(mutex_) = 0;
  uint64_t posted_ GUARDED_BY(mutex_) = 0;
  std::optional<uint64_t> receipt_ GUARDED_BY(mutex_);  // the peer's count, once it leaves
  uint64_t confirmed_ GUARDED_BY(mutex_) = 0;           // the same, once apply_receipt() has used it
  bool is_zero_copy_cancelled_ GUARDED_BY(mutex_) = false;
  bool has_peer_closed_ GUARDED_BY(mutex_) = false;
  std::optional<Time> close_deadline_ GUARDED_BY(mutex_);

  std::future<void> disposal_ GUARDED_BY(mutex_);
};

}  // namespace hccl::platform
