#pragma once

// Verbs failover: both directions of a lane, which survive the failure of their queue pairs. The lane counts its
// messages, and sends them over a series of paths. A path is an RDMA Connection, or the fallback transport (TCP).
// control::LinkFailover decides when to change paths, and carries the out-of-band messages:
//
//   the end that sees path_error()                           the other end
//   suspend()       -- kFailoverSuspend(ResumePoint) -->     suspend(), resync()
//   resync()        <-- kFailoverSuspend(ResumePoint) --
//   resume()        <-- kFailoverResume, from the leader --> resume()
//
// The leader starts the same sequence to fail back, once it has a connection with more rails.
//
// In each direction, both ends compute the same switch point: the larger of the sender's `delivered` and the receiver's
// `taken`. The receiver takes the messages before that point from the old path, which stays in paths_ until it is
// drained. The sender replays the others on the new path. It keeps no copies for that: a payload is still in the old
// connection's ring, or in the caller's buffer. Between suspend() and resume(), senders see backpressure.
//
// One thread at a time uses the lane as a link, while the control thread changes its paths. mutex_ guards all mutable
// state, and the connections. The lock order is VerbsTransport's mutex, this one, then the fallback transport's.

#include <deque>
#include <future>
#include <mutex>

#include "platform/link/transport.h"
#include "verbs/inlet.h"
#include "verbs/outlet.h"

namespace hccl::verbs {

class Failover final : public platform::Inlet, public platform::Outlet {
 public:
  struct ResumePoint {
    uint64_t delivered;  // of this end's messages, which the peer can still take from the old path
    uint64_t taken;      // of the peer's
  };

  Failover(int peer, platform::Lane lane, Connection connection, MrTable& mr_table);

  const platform::Message* peek(size_t expected_bytes, std::byte* destination) noexcept override;
  bool release() noexcept override;
  void abandon() noexcept override;

  std::byte* reserve(size_t bytes) noexcept override;
  ZeroCopy try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept override;
  void commit(platform::Label label) noexcept override;
  platform::Progress flush() noexcept override;
  bool progress() noexcept override;
  size_t unflushed() const noexcept override;
  int awaited_peer() const noexcept override { return peer_; }

  // The lane's part in the transport's functions.
  void cancel_zero_copy() noexcept;
  bool may_still_deliver() noexcept;
  bool is_quiescent() noexcept;
  void arm() noexcept;
  // Why the lane has failed for good, if it has. A failed connection can be replaced, and shows only in path_error().
  std::optional<std::string> find_link_error(Time now);

  // The rest is for the control thread.

  // The control thread calls it a few times a second.
  void tick(Time now);
  std::optional<std::string> path_error() const;
  // 0 on the fallback transport, and while the lane is suspended.
  size_t rails() const;

  // Both ends call suspend(), resync() and one resume(), in this order.
  ResumePoint suspend();
  void resync(ResumePoint theirs);
  void resume(Connection connection);
  void resume(platform::Transport& fallback);

  void give_up(std::string reason);
  // For a peer that exits while the lane is suspended. No ResumePoint will come, and all that the peer sent is on the
  // old path.
  void on_peer_exit();

 private:
  static constexpr uint64_t kEndless = UINT64_MAX;

  struct Rdma {
    Rdma(int peer, Connection its_connection, MrTable& mr_table)
        : connection(std::move(its_connection)), inlet(connection, mr_table), outlet(peer, connection, mr_table) {}

    Connection connection;
    VerbsInlet inlet;
    VerbsOutlet outlet;
  };

  struct Path {
    std::unique_ptr<Rdma> rdma;  // null for the fallback transport
    platform::Inlet* inlet;
    platform::Outlet* outlet;
    uint64_t begin;  // of the incoming messages that it carries
    uint64_t end = kEndless;
  };

  struct Outgoing {
    std::span<const std::byte> payload;
    std::optional<PayloadHint> zero_copy;
    platform::Label label{};
  };

  void open(std::unique_ptr<Rdma> rdma, platform::Inlet& inlet, platform::Outlet& outlet);
  Rdma* open_connection() const { return is_open_ ? paths_.back().rdma.get() : nullptr; }
  const Path* path_to_read() const;
  uint64_t delivered() const;
  bool post(Outgoing& message) noexcept;
  bool replay() noexcept;
  platform::Outlet* begin_send() noexcept;
  void drop_drained_path();

  int peer_;
  platform::Lane lane_;
  MrTable& mr_table_;

  mutable std::mutex mutex_;
  std::deque<Path> paths_;
  bool is_open_ = false;  // the last of them
  platform::Transport* fallback_ = nullptr;
  platform::Outlet* fallback_outlet_ = nullptr;
  std::optional<std::string> path_error_;
  std::optional<std::string> link_error_;

  uint64_t taken_ = 0;
  platform::Inlet* peeked_ = nullptr;  // the inlet whose message awaits release()

  std::array<Outgoing, kWindow + 1> outgoing_;  // the extra one is the message before its commit()
  platform::Outlet* pending_outlet_ = nullptr;  // null once its path has been suspended
  const Rdma* pending_owner_ = nullptr;
  uint64_t committed_ = 0;
  uint64_t posted_ = 0;
  bool is_zero_copy_cancelled_ = false;

  std::future<void> disposal_;
};

}  // namespace hccl::verbs
