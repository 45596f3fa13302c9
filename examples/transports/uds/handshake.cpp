#include "uds/handshake.h"

#include "base/process.h"
#include "uds/socket.h"

namespace hccl::uds {

Handshake::Handshake(int peer, BufferSizes sizes)
    : peer_(peer), sizes_(sizes), name_(fmt::format("hccl-uds-{:016x}", random_word())), listener_(listen_at(name_)) {}

void Handshake::accept(std::string_view peers_offer) { outgoing_ = connect_to(peers_offer); }

bool Handshake::is_ready() {
  incoming_ = accept_connection(listener_);
  return static_cast<bool>(incoming_);
}

Connection Handshake::finish() { return {{std::move(incoming_), sizes_}, {peer_, std::move(outgoing_), sizes_}}; }

}  // namespace hccl::uds
