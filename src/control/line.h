#pragma once

#include "control/socket.h"

namespace hccl {

// A control connection to a peer: a Unix packet socket within a host, and frames over TCP between hosts.
class Line {
 public:
  static Line local(Fd socket) { return {FrameStream(std::move(socket)), true}; }
  static Line remote(FrameStream stream) { return {std::move(stream), false}; }

  bool is_local() const { return is_local_; }
  const Fd& socket() const { return stream_.socket(); }

  // Gives 0, or errno. Never blocks.
  int send(std::string_view bytes, std::span<const int> descriptors = {}) noexcept {
    if (is_local_) return send_packet(socket(), bytes, descriptors);
    try {
      return stream_.post(bytes) ? 0 : EPIPE;
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    }
  }

  void flush() noexcept { stream_.flush(); }

  std::optional<Packet> receive() {
    if (is_local_) return receive_packet(socket());
    std::optional<std::string> frame = stream_.receive(kLongestPacket);
    if (!frame && !stream_.is_closed()) return std::nullopt;
    return Packet{std::move(frame).value_or(""), {}};
  }

 private:
  Line(FrameStream stream, bool is_local) : stream_(std::move(stream)), is_local_(is_local) {}

  FrameStream stream_;
  bool is_local_;
};

}  // namespace hccl
