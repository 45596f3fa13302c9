#include "uds/uds_transport.h"

#include <system_error>

#include "base/process.h"
#include "uds/socket.h"

namespace hccl::uds {

std::unique_ptr<platform::AddedTransport> open_transport(const platform::AddedTransport::Setup& setup) {
  return std::make_unique<UdsTransport>(setup);
}

std::string UdsTransport::offer(int peer, platform::Lane lane) {
  std::string address = fmt::format("hccl-uds-{:016x}", random_word());
  handshakes_[{peer, lane}].listener = listen_at(address);
  return address;
}

void UdsTransport::accept(int peer, platform::Lane lane, std::string_view peers_offer) {
  handshakes_.at({peer, lane}).outgoing = connect_to(peers_offer);
}

bool UdsTransport::is_ready(int peer, platform::Lane lane) {
  Handshake& handshake = handshakes_.at({peer, lane});
  Fd incoming = accept_connection(handshake.listener);
  if (!incoming) return false;
  std::unique_ptr<Link> made(new Link{{std::move(incoming), max_message_bytes_},
                                      {peer, std::move(handshake.outgoing), max_message_bytes_, slots_}});
  handshakes_.erase({peer, lane});
  const std::lock_guard lock(mutex_);
  links_[{peer, lane}] = std::move(made);
  return true;
}

void UdsTransport::discard(int peer, platform::Lane lane) noexcept {
  handshakes_.erase({peer, lane});
  const std::lock_guard lock(mutex_);
  links_.erase({peer, lane});
}

UdsTransport::Link& UdsTransport::link(int peer, platform::Lane lane) {
  const std::lock_guard lock(mutex_);
  return *links_.at({peer, lane});
}

void UdsTransport::add_events(std::pmr::vector<pollfd>& events) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, link] : links_) {
    for (const std::optional<pollfd>& event : {link->inlet.awaited_event(), link->outlet.awaited_event()}) {
      if (event) events.push_back(*event);
    }
  }
}

std::optional<platform::Transport::LinkError> UdsTransport::find_link_error() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, link] : links_) {
    for (const int error_number : {link->inlet.link_error(), link->outlet.link_error()}) {
      if (error_number == 0) continue;
      return LinkError{key.first, "its Unix socket failed: " + std::system_category().message(error_number)};
    }
  }
  return std::nullopt;
}

// What the kernel has taken, the peer can read at once, so nothing is ever in flight.
bool UdsTransport::is_quiescent() noexcept {
  const std::lock_guard lock(mutex_);
  bool all_are = true;
  for (const auto& [key, link] : links_) {
    all_are &= link->inlet.is_quiescent();
    all_are &= link->outlet.is_quiescent();
  }
  return all_are;
}

}  // namespace hccl::uds
