#include "hixl/wireup.h"

#include <poll.h>

#include <set>

#include "comm/windows/rma_session.h"
#include "control/bootstrap/bootstrap_handle.h"
#include "platform/device/backend.h"

namespace hccl::hixl {
namespace {

class OobViaSocket final : public control::OobAllgather {
 public:
  OobViaSocket(net::FramedSocket framed_socket, int rank, const Deadline& deadline)
      : framed_socket_(std::move(framed_socket)), rank_(rank), deadline_(deadline) {}

  // Gives the peer's payload.
  std::string send_recv(std::string_view payload) {
    framed_socket_.send(encode(control::RootFrame::kContribution, payload), deadline_.expiry);
    while (!framed_socket_.is_closed() && Clock::now() < deadline_.expiry) {
      if (const std::optional<std::string> frame = framed_socket_.receive(2 * control::kMaxRankFrameBytes)) {
        return payload_in(*frame);
      }
      net::await(framed_socket_.socket(), POLLIN, deadline_.check_and_next_poll());
    }
    throw Error(hcclRemoteError, "the other end has {}",
                framed_socket_.is_closed() ? "hung up" : "not answered in time");
  }

  std::vector<std::string> all_gather(std::string_view payload) override {
    std::vector<std::string> payloads{std::string(payload), send_recv(payload)};
    if (rank_ == 1) std::swap(payloads.front(), payloads.back());
    return payloads;
  }

  net::Address proven_address() const override { return net::bound_address(framed_socket_.socket()); }

  Error abort(const Error& error) noexcept override {
    try {
      framed_socket_.post(encode(control::RootFrame::kFailure, error));
    } catch (const std::bad_alloc&) {
      // The peer still sees the socket close.
    }
    return error;
  }

 private:
  static std::string payload_in(std::string_view frame) {
    Reader reader(frame);
    if (reader.get<control::RootFrame>() != control::RootFrame::kFailure) return std::string(reader.text());
    throw Error(hcclRemoteError, "the other end has failed: {}", reader.error().what());
  }

  net::FramedSocket framed_socket_;
  int rank_;
  const Deadline& deadline_;
};

// A session's ranks must have the same settings. Endpoints are configured independently, so they take what suits both.
void negotiate_settings(OobViaSocket& oob, Settings& settings) {
  const auto both = [&](bool ours) { return oob.send_recv(ours ? "yes" : "no") == "yes" && ours; };
  settings.transports.shm = both(settings.transports.shm);
  settings.transports.tcp = both(settings.transports.tcp);
  settings.transfer.compresses = !both(!settings.transfer.compresses);
  const size_t ours = settings.transfer.pool_bytes;
  settings.pool_bytes = std::clamp<size_t>(Reader(oob.send_recv(encode(ours))).get<size_t>(), 1 << 20, ours);
}

// Both try to open a piece of the other's device memory.
bool probe_devices(OobViaSocket& oob, const Wireup& wireup, bool may_try) {
  const std::string key = oob.send_recv(may_try ? encode(wireup.device->share(wireup.probe)) : "");
  const bool can_open = may_try && !key.empty() && wireup.device->open(Reader(key).get<platform::Device::IpcKey>());
  platform::device_backend().run_deferred_frees();
  return oob.send_recv(can_open ? "yes" : "no") == "yes" && can_open;
}

platform::Transport& await_links(comm::Session& session, int peer, const Deadline& deadline) {
  platform::Doorbell* const doorbell = &session.comm_state().resources().doorbell;
  for (;; platform::Doorbell::sleep({&doorbell, 1}, deadline.check_and_next_poll() - Clock::now())) {
    if (platform::Transport* transport = session.control_thread().reach(peer, rma::kLane)) return *transport;
    if (const Error* failure = session.watchdog().failure()) throw Error(*failure);
    if (session.watchdog().has_left(peer) || Clock::now() >= deadline.expiry) {
      throw Error(hcclRemoteError, "the other end disconnected or timed out during connection set-up; see its output");
    }
  }
}

}  // namespace

Wireup Wireup::run(net::FramedSocket framed_socket, int rank, Settings settings, int device, const Deadline& deadline) {
  constexpr size_t kProbeBytes = 2 << 20;  // so that it shares its allocation with nothing
  const std::string address = net::remote_address(framed_socket.socket()).to_string();
  OobViaSocket oob(std::move(framed_socket), rank, deadline);
  Wireup wireup;
  wireup.peer = 1 - rank;
  try {
    negotiate_settings(oob, settings);
    if (device != HCCL_DEVICE_HOST) {
      wireup.device = platform::device_backend().open(device);
      wireup.probe = wireup.device->allocate(kProbeBytes);
    }
  } catch (...) {
    throw oob.abort(current_error());
  }
  wireup.session = comm::Session::establish(
      oob, comm::rma_session_request(rank, std::move(settings), deadline, "a transfer connection"));

  comm::Session& session = *wireup.session;
  const Settings& agreed = session.settings();
  const bool is_near = session.peer_table().share_memory(0, 1);
  const bool uses_device = wireup.device && agreed.transfer.is_zero_copy;
  // Registered before there is a link, so that the link never falls back to TCP.
  std::set<const platform::Transport*> reach_the_device;
  if (uses_device && !is_near && agreed.uses_gpu_direct) {
    for (const auto& network : session.transports().network()) {
      const bool is_registered = network->register_device_memory({wireup.probe.get(), kProbeBytes});
      if (is_registered) reach_the_device.insert(network.get());
    }
  }
  wireup.rma_config = comm::rma_config_of(agreed);
  wireup.rma_config.compresses = agreed.transfer.compresses && !is_near;
  wireup.rma_config.has_peer_access = probe_devices(oob, wireup, uses_device && is_near && agreed.transports.pcie);
  const platform::Transport& transport = await_links(session, wireup.peer, deadline);
  wireup.rma_config.is_gpu_direct = reach_the_device.contains(&transport) && !wireup.rma_config.compresses;
  oob.send_recv({});  // so that neither leaves while the other still waits for its links

  const control::PeerInfo& peer = session.peer_table()[wireup.peer];
  wireup.description = fmt::format("the peer at {} (pid {} on {})", address, peer.process_id, peer.host_name);
  log({LogLevel::kInfo, kLogInit | kLogNet}, "connected to {} over {}{}{}{}", wireup.description, transport.name(),
      wireup.rma_config.has_peer_access ? ", and pcie between the devices" : "",
      wireup.rma_config.is_gpu_direct ? ", with GPUDirect" : "", wireup.rma_config.compresses ? ", with lz4" : "");
  return wireup;
}

}  // namespace hccl::hixl
