#pragma once

#include <memory>

#include "base/config/settings.h"
#include "platform/link/transport.h"
#include "platform/wait/doorbell.h"

namespace hccl::platform {

// A transport that the rest of the library knows only by its line in CMakeLists.txt. See docs/adding-a-transport.md.
class AddedTransport : public Transport, public Doorbell::Watch {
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

  explicit AddedTransport(const Setup& setup) : name_(setup.name) { setup.doorbell.add_watch(*this); }

  std::string_view name() const noexcept final { return name_; }

  // Both ends of a lane take these three steps, on the control thread, while calls may be running on other lanes. None
  // may block. Each may decline the lane by throwing an Error that says why.
  virtual std::string offer(int peer, Lane lane) = 0;
  virtual void accept(int peer, Lane lane, std::string_view peers_offer) = 0;
  // The control thread polls this every millisecond until the links to and from the peer are connected.
  virtual bool is_ready(int peer, Lane lane) = 0;
  // After any of those steps, if either end has declined or the peer has left. The links have not been used.
  virtual void discard(int peer, Lane lane) noexcept = 0;

  // On the thread that uses the links: whether nothing is in flight to a peer, and nothing has moved since this was
  // last asked. Bytes that a peer's backpressure holds up are not in flight.
  virtual bool is_quiescent() noexcept = 0;

 private:
  std::string name_;
};

// Opens one of added_transport_names(). CMake generates the definition.
std::unique_ptr<AddedTransport> open_added_transport(const AddedTransport::Setup& setup);

}  // namespace hccl::platform
