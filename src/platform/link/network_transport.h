#pragma once

#include <functional>
#include <memory>

#include "base/config/settings.h"
#include "platform/link/transport.h"
#include "platform/wait/doorbell.h"

namespace hccl::platform {

class FailoverTransport;

// An inter-node transport whose lanes control::LinkNegotiator builds: verbs, or one that the rest of the library knows
// only by its line in CMakeLists.txt. See docs/adding-a-transport.md.
class NetworkTransport : public Transport, public Doorbell::Watch {
 public:
  struct Setup {
    std::string_view name;
    int rank;
    size_t max_message_bytes;
    size_t slots;  // a link holds this many messages that nobody reads, or twice as many of half the length
    const Settings& settings;
    Doorbell& doorbell;
  };

  static constexpr size_t kMaxOfferBytes = 1024;

  explicit NetworkTransport(const Setup& setup) : name_(setup.name) { setup.doorbell.add_watch(*this); }

  std::string_view name() const noexcept final { return name_; }

  // Both ends of a lane take these four steps, on the control thread, while calls may be running. None may block. Each
  // may decline the lane by throwing an Error that says why.
  virtual std::string offer(int peer, Lane lane) = 0;
  virtual void accept(int peer, Lane lane, std::string_view peers_offer) = 0;
  // Polled every millisecond until it is true, for an accept() that leaves its work to another thread.
  virtual bool has_accepted(int /*peer*/, Lane /*lane*/) { return true; }
  // Polled likewise once both ends have accepted, until the links to and from the peer are connected. Neither end uses
  // them before both are ready.
  virtual bool is_ready(int peer, Lane lane) = 0;
  // Undoes any of those steps, if either end has declined or the peer has left. What they built has not been used.
  virtual void discard(int peer, Lane lane) noexcept = 0;

  // Whether ranks that both have this transport should always be able to use it. If so, falling back to TCP draws a
  // warning.
  virtual bool is_expected_to_connect() const noexcept { return false; }

  // The control thread calls it a few times a second.
  virtual void tick(Time /*now*/) {}

  // On the thread that uses the links: whether nothing is in flight to a peer, and nothing has moved since this was
  // last asked. Bytes that a peer's backpressure holds up are not in flight.
  virtual bool is_quiescent() noexcept = 0;

  // Null for a transport without failover.
  virtual FailoverTransport* as_failover() noexcept { return nullptr; }

 private:
  std::string name_;
};

using TransportOpener = std::function<std::unique_ptr<NetworkTransport>(const NetworkTransport::Setup&)>;

// Opens one of added_transport_names(). CMake generates the definition.
std::unique_ptr<NetworkTransport> open_added_transport(const NetworkTransport::Setup& setup);

}  // namespace hccl::platform
