#include "pcie/pcie_transport.h"

#include <fmt/core.h>

namespace hccl::pcie {

PcieTransport::PcieTransport(Accelerator& device, const Rings& rings, Connector& network)
    : device_(device), rings_(rings), network_(network), draft_(device.allocate(rings.slot_bytes())) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved
void PcieTransport::add_neighbour(int peer, Annexes annexes, bool may_use_peer_access) {
  neighbours_.try_emplace(peer, device_, rings_, std::move(annexes), may_use_peer_access);
}

void PcieTransport::add_remote_peers(std::vector<int> peers, Transport* rdma) {
  remote_peers_ = std::move(peers);
  if (remote_peers_.empty()) return;
  pinned_ = device_.allocate_pinned(remote_peers_.size() * kDeviceLanes * 2 * slots_bytes());
  if (!rdma || rings_.slot_bytes() < kShortestSureLoan) return;
  const size_t bytes = remote_peers_.size() * direct_bytes_for_a_peer();
  DeviceMemory direct = device_.allocate(bytes);
  if (!rdma->adopt({direct.get(), bytes})) return;
  direct_ = std::move(direct);
  rdma_ = rdma;
}

std::optional<int> PcieTransport::advance_handshakes() {
  std::optional<int> awaited;
  for (auto& [peer, neighbour] : neighbours_) {
    Progress progress = Progress::kMoved;
    while (progress == Progress::kMoved) progress = neighbour.advance();
    if (progress == Progress::kBlocked && !awaited) awaited = peer;
  }
  device_.queue().throw_if_failed();
  return awaited;
}

std::string PcieTransport::describe_paths() const {
  std::string text;
  const auto add = [&](size_t peers, std::string_view path) {
    if (peers > 0) text += fmt::format("{} {} by {}", text.empty() ? ", and reaches" : ",", peers, path);
  };
  const auto direct = static_cast<size_t>(
      std::ranges::count_if(neighbours_, [](const auto& entry) { return entry.second.is_reached_directly(); }));
  add(direct, "peer copies");
  add(neighbours_.size() - direct, "pinned shared memory");
  add(remote_peers_.size(), rdma_ ? "GPUDirect RDMA" : "staging to the network");
  return text;
}

Transport* PcieTransport::reach(int peer, Lane lane) {
  return neighbours_.contains(peer) || network_.reach(peer, lane) ? this : nullptr;
}

LocalLink& PcieTransport::local_link(int peer, Lane lane) {
  return local_links_.try_emplace({peer, lane}, peer, lane, rings_, neighbours_.at(peer).ends(), device_.queue())
      .first->second;
}

PcieTransport::RemoteLink& PcieTransport::remote_link(int peer, Lane lane) {
  if (const auto found = remote_links_.find({peer, lane}); found != remote_links_.end()) return found->second;
  Transport& carrier = *network_.reach(peer, lane);
  if (std::ranges::count(carriers_, &carrier) == 0) carriers_.push_back(&carrier);

  const auto index = static_cast<size_t>(std::ranges::lower_bound(remote_peers_, peer) - remote_peers_.begin());
  const auto staging_at = [&](size_t direction, size_t direct_offset, size_t direct_bytes) {
    const size_t offset = ((index * kDeviceLanes + static_cast<size_t>(lane)) * 2 + direction) * slots_bytes();
    Staging staging{rings_.slot_bytes(), pinned_.on_host.get() + offset, pinned_.on_device + offset, {}};
    if (&carrier == rdma_) {
      staging.direct = {direct_.get() + index * direct_bytes_for_a_peer() + direct_offset, direct_bytes};
    }
    return staging;
  };
  const Staging in = staging_at(0, rings_.bytes() + static_cast<size_t>(lane) * slots_bytes(), slots_bytes());
  const Staging out = staging_at(1, rings_.offset(lane), rings_.capacity(lane));
  const RemoteLink link{{carrier.inlet(peer, lane), in, device_.queue()},
                        {peer, carrier.outlet({&peer, 1}, lane), out, device_.queue()}};
  return remote_links_.try_emplace({peer, lane}, link).first->second;
}

Inlet& PcieTransport::inlet(int peer, Lane lane) {
  if (neighbours_.contains(peer)) return local_link(peer, lane);
  return remote_link(peer, lane).inlet;
}

Outlet& PcieTransport::outlet(std::span<const int> peers, Lane lane) {
  std::vector<Sender*> senders;
  for (const int peer : peers) {
    senders.push_back(neighbours_.contains(peer) ? static_cast<Sender*>(&local_link(peer, lane))
                                                 : &remote_link(peer, lane).sender);
  }
  return outlets_.try_emplace({{peers.begin(), peers.end()}, lane}, std::move(senders), draft_.get()).first->second;
}

void PcieTransport::withdraw_loans() noexcept {
  for (Transport* carrier : carriers_) carrier->withdraw_loans();
}

// A message that has arrived may be waiting for a slot that the device is still reading.
bool PcieTransport::may_still_deliver(int peer, Lane lane) noexcept {
  if (neighbours_.contains(peer)) return false;
  return !device_.queue().is_idle() || network_.reach(peer, lane)->may_still_deliver(peer, lane);
}

std::optional<Transport::Breakage> PcieTransport::find_breakage() {
  for (Transport* carrier : carriers_) {
    if (std::optional<Breakage> breakage = carrier->find_breakage()) return breakage;
  }
  return std::nullopt;
}

}  // namespace hccl::pcie
