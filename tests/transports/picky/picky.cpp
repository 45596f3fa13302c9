// The example's transport, but a process declines at the step that its TEST_DECLINE_AT names.
#include <cstdlib>

#include "uds/uds_transport.h"

namespace hccl::picky {

using platform::Lane;
using platform::NetworkTransport;

namespace {

bool is_told(std::string_view step) {
  const char* const told = std::getenv("TEST_DECLINE_AT");
  return told && told == step;
}

void pass(std::string_view step) {
  if (is_told(step)) throw Error(hcclSystemError, "told to at {}", step);
}

class PickyTransport final : public uds::UdsTransport {
 public:
  using UdsTransport::UdsTransport;

  std::string offer(int peer, Lane lane) override {
    pass("offer");
    return is_told("length") ? std::string(kMaxOfferBytes + 1, 'x') : UdsTransport::offer(peer, lane);
  }
  void accept(int peer, Lane lane, std::string_view peers_offer) override {
    pass("accept");
    UdsTransport::accept(peer, lane, is_told("address") ? std::string(peers_offer) + "-elsewhere" : peers_offer);
  }
  bool is_ready(int peer, Lane lane) override {
    if (!UdsTransport::is_ready(peer, lane)) return false;
    pass("ready");
    return true;
  }
};

}  // namespace

std::unique_ptr<NetworkTransport> open_transport(const NetworkTransport::Setup& setup) {
  return std::make_unique<PickyTransport>(setup);
}

}  // namespace hccl::picky
