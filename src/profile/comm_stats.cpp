#include "profile/comm_stats.h"

namespace hccl::profile {

std::string_view CommStats::path_to(int peer) const {
  for (size_t lane = 0; lane < platform::kLanes; ++lane) {
    const platform::Transport* const transport = transports_.transport_for(peer, static_cast<platform::Lane>(lane));
    if (transport) return transport == &transports_.shm() && comm_state_.on_device() ? "pcie" : transport->name();
  }
  return "";
}

CommStats::Snapshot CommStats::read() const {
  engine::Stats::Snapshot engine_stats = comm_state_.stats().read(identity_.rank);
  for (int peer = 0; peer < identity_.ranks; ++peer) {
    if (const uint64_t lost = lost_paths_[static_cast<size_t>(peer)].value(); lost > 0) {
      engine_stats.links[peer].retries = lost;
    }
  }
  Snapshot snapshot{engine_stats.total, {}};
  for (auto& [peer, counts] : engine_stats.links) {
    const tcp::TcpTransport::PeerCounters tcp_counters = transports_.tcp().counters_of(peer);
    snapshot.total.retries += counts.retries += tcp_counters.retransmissions;
    snapshot.links.emplace(peer, Link{counts, path_to(peer), tcp_counters.slow_bytes, tcp_counters.slow_ns});
  }
  return snapshot;
}

}  // namespace hccl::profile
