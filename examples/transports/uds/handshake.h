#pragma once

#include <string>

#include "uds/links.h"

namespace hccl::uds {

// Builds a Connection. Each end listens at a random name for its inlet, and connects to the peer's for its outlet.
class Handshake {
 public:
  Handshake(int peer, BufferSizes sizes);

  const std::string& offer() const { return name_; }
  void accept(std::string_view peers_offer);
  bool is_ready();
  // Once it is ready.
  Connection finish();

 private:
  int peer_;
  BufferSizes sizes_;
  std::string name_;
  Fd listener_;
  Fd incoming_;
  Fd outgoing_;
};

}  // namespace hccl::uds
