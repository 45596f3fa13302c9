#include "verbs/verbs_transport.h"

#include <algorithm>
#include <utility>

#include "verbs/completion_channels.h"
#include "verbs/handshake.h"

namespace hccl::verbs {
namespace {

using namespace std::chrono_literals;

constexpr Handshake::ProbeTimeouts kConnectTimeouts{10s, 2s};     // outlasts a lost packet at the default timeout
constexpr Handshake::ProbeTimeouts kFailoverTimeouts{1s, 250ms};  // a call may be waiting, and it is tried again

}  // namespace

VerbsTransport::VerbsTransport(std::shared_ptr<Ports> ports, size_t max_message_bytes, platform::Doorbell& doorbell)
    : ports_(std::move(ports)),
      max_message_bytes_(max_message_bytes),
      channels_(std::make_unique<CompletionChannels>()) {
  doorbell.add_watch(*this);
}

VerbsTransport::~VerbsTransport() = default;

bool VerbsTransport::is_attached(Key key) {
  const std::lock_guard lock(mutex_);
  return links_.contains(key);
}

std::string VerbsTransport::offer(int peer, platform::Lane lane) {
  std::vector<ibv_comp_channel*> channels;
  {
    const std::lock_guard lock(mutex_);
    for (const Port& port : ports_->all()) channels.push_back(&channels_->of(*port.hca));
  }
  auto& handshake = handshakes_[{peer, lane}];
  handshake = std::make_unique<Handshake>(*ports_, channels, max_message_bytes_,
                                          is_attached({peer, lane}) ? kFailoverTimeouts : kConnectTimeouts);
  return handshake->offer();
}

std::function<void()> VerbsTransport::make_accept_task(int peer, platform::Lane lane, std::string peers_offer) {
  return [&handshake = *handshakes_.at({peer, lane}), text = std::move(peers_offer)] { handshake.accept(text); };
}

void VerbsTransport::report_rails(int peer, const Connection& connection, size_t ports_of_peer) {
  std::string names;
  for (const auto& rail : connection.rails()) names += (names.empty() ? "" : ", ") + rail->port().name;
  log({LogLevel::kInfo, kLogInit | kLogNet}, "RDMA to rank {} goes through {}", peer, names);
  const size_t nearest = ports_->describe().size();
  if (connection.rails().size() >= nearest || std::exchange(has_warned_of_rails_, true)) return;
  log(LogLevel::kWarn,
      "this rank has {} RDMA ports and rank {} has {}; using the {} in common ({}). Check the cables, or choose the "
      "ports with HCCL_IB_HCA",
      nearest, peer, ports_of_peer, connection.rails().size(), names);
}

std::optional<Connection> VerbsTransport::probe(int peer, platform::Lane lane) {
  Handshake& handshake = *handshakes_.at({peer, lane});
  std::optional<Connection> connection = handshake.probe(Clock::now());
  if (!connection) return std::nullopt;
  if (!is_attached({peer, lane})) report_rails(peer, *connection, handshake.ports_of_peer());
  discard(peer, lane);
  return connection;
}

void VerbsTransport::discard(int peer, platform::Lane lane) noexcept { handshakes_.erase({peer, lane}); }

Failover& VerbsTransport::attach(int peer, platform::Lane lane, Connection connection) {
  const std::lock_guard lock(mutex_);
  return links_.try_emplace({peer, lane}, peer, lane, std::move(connection), mr_table_).first->second;
}

Failover& VerbsTransport::link(int peer, platform::Lane lane) {
  const std::lock_guard lock(mutex_);
  return links_.at({peer, lane});
}

platform::Inlet& VerbsTransport::inlet(int peer, platform::Lane lane) { return link(peer, lane); }

platform::Outlet& VerbsTransport::outlet(std::span<const int> peers, platform::Lane lane) {
  return link(peers.front(), lane);
}

void VerbsTransport::tick(Time now) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, link] : links_) link.tick(now);
}

bool VerbsTransport::is_quiescent() noexcept {
  const std::lock_guard lock(mutex_);
  bool all_are = true;
  for (auto& [key, link] : links_) all_are &= link.is_quiescent();
  return all_are;
}

void VerbsTransport::cancel_zero_copy() noexcept {
  const std::lock_guard lock(mutex_);
  for (auto& [key, link] : links_) link.cancel_zero_copy();
}

void VerbsTransport::cancel_zero_copy_to(int peer, platform::Lane lane) noexcept {
  const std::lock_guard lock(mutex_);
  if (const auto found = links_.find({peer, lane}); found != links_.end()) found->second.cancel_zero_copy();
}

void VerbsTransport::register_buffers(const Buffers& buffers) noexcept {
  mr_table_.add(buffers.input, MrTable::Access::kRead);
  mr_table_.add(buffers.output, MrTable::Access::kWrite);
}

void VerbsTransport::deregister_buffers(const Buffers& buffers) noexcept {
  mr_table_.remove(buffers.input, MrTable::Access::kRead);
  mr_table_.remove(buffers.output, MrTable::Access::kWrite);
}

bool VerbsTransport::register_device_memory(std::span<std::byte> memory) {
  try {
    mr_table_.register_permanently(memory, ports_->all());
    return has_device_memory_ = true;
  } catch (const Error& error) {
    log({LogLevel::kInfo, kLogInit | kLogNet}, "no GPUDirect RDMA, for which nvidia-peermem must be loaded: {}",
        error.what());
    return false;
  }
}

bool VerbsTransport::may_still_deliver(int peer, platform::Lane lane) noexcept {
  return link(peer, lane).may_still_deliver();
}

std::optional<platform::Transport::LinkError> VerbsTransport::find_link_error() {
  const std::lock_guard lock(mutex_);
  for (auto& [key, link] : links_) {
    if (auto reason = link.find_link_error(Clock::now())) return LinkError{key.first, std::move(*reason)};
    if (error_doorbell_ && link.path_error()) error_doorbell_->ring();
  }
  return std::nullopt;
}

// Arms all rails, because the last poll before the sleep may come to wait for any of them.
void VerbsTransport::set_armed(bool armed) noexcept {
  if (!armed) return;
  const std::lock_guard lock(mutex_);
  channels_->drain();
  for (auto& [key, link] : links_) link.arm();
}

void VerbsTransport::add_events(std::pmr::vector<pollfd>& events) {
  const std::lock_guard lock(mutex_);
  channels_->add_events(events);
}

}  // namespace hccl::verbs
