#pragma once

#include <memory>

#include "platform/doorbell.h"
#include "platform/transport.h"
#include "verbs/ports.h"

namespace hccl::verbs {

class VerbsTransport final : public Transport {
 public:
  VerbsTransport(std::shared_ptr<Ports> /*ports*/, size_t /*longest_message*/, Doorbell& /*doorbell*/) {}

  // The control thread builds a lane with these, in this order at both ends, while another thread may be using other
  // lanes. Each throws an Error that says why the lane cannot be built, after which it is discarded.

  // What the peer needs to know, in at most 4 KiB.
  std::string offer(int /*peer*/, Lane /*lane*/) { return {}; }
  void accept(int /*peer*/, Lane /*lane*/, std::string_view /*peers_offer*/) {}
  // Polled once both ends have accepted, until data has really crossed or a deadline has passed.
  bool is_proven(int /*peer*/, Lane /*lane*/) { return false; }
  void discard(int /*peer*/, Lane /*lane*/) noexcept {}

  Abilities abilities() const noexcept override { return {.queues_messages = true, .registers_buffers = true}; }
  Inlet& inlet(int /*peer*/, Lane /*lane*/) override { throw std::logic_error("no lane"); }
  Outlet& outlet(std::span<const int> /*peers*/, Lane /*lane*/) override { throw std::logic_error("no lane"); }
  void withdraw_loans() noexcept override {}
};

}  // namespace hccl::verbs
