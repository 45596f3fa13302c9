#include "verbs/verbs_transport.h"

#include <cassert>

#include "base/log.h"
#include "verbs/path.h"

namespace hccl::verbs {
namespace {

using namespace std::chrono_literals;

constexpr Handshake::ProbeTimeouts kConnectTimeouts{10s, 2s};     // outlasts a lost packet at the default timeout
constexpr Handshake::ProbeTimeouts kFailoverTimeouts{1s, 250ms};  // a call may be waiting, and it is tried again

}  // namespace

VerbsTransport::VerbsTransport(const Setup& setup, std::shared_ptr<Ports> ports)
    : FailoverTransport(setup), ports_(std::move(ports)), max_message_bytes_(setup.max_message_bytes) {}

VerbsTransport::~VerbsTransport() { destroy_links(); }

bool VerbsTransport::Attempt::is_accepting() const {
  return acceptance.valid() && acceptance.wait_for(Duration::zero()) != std::future_status::ready;
}

std::string VerbsTransport::offer(int peer, platform::Lane lane) {
  assert(!attempts_.contains({peer, lane}));
  std::vector<ibv_comp_channel*> channels;
  {
    const LockGuard lock(mutex());
    for (const Port& port : ports_->all()) channels.push_back(&channels_.of(*port.hca));
  }
  const Handshake::ProbeTimeouts timeouts = is_attached(peer, lane) ? kFailoverTimeouts : kConnectTimeouts;
  Attempt& attempt = attempts_[{peer, lane}];
  attempt.handshake = std::make_unique<Handshake>(*ports_, channels, max_message_bytes_, timeouts);
  return attempt.handshake->offer();
}

void VerbsTransport::accept(int peer, platform::Lane lane, std::string_view peers_offer) {
  Attempt& attempt = attempts_.at({peer, lane});
  attempt.acceptance =
      std::async(std::launch::async, &Handshake::accept, attempt.handshake.get(), std::string(peers_offer));
}

bool VerbsTransport::has_accepted(int peer, platform::Lane lane) {
  Attempt& attempt = attempts_.at({peer, lane});
  if (attempt.is_accepting()) return false;
  attempt.acceptance.get();
  return true;
}

bool VerbsTransport::is_ready(int peer, platform::Lane lane) {
  Attempt& attempt = attempts_.at({peer, lane});
  attempt.connection = attempt.handshake->probe(Clock::now());
  if (!attempt.connection) return false;
  if (!is_attached(peer, lane)) report_rails(peer, *attempt.connection, attempt.handshake->ports_of_peer());
  return true;
}

void VerbsTransport::report_rails(int peer, const Connection& connection, size_t ports_of_peer) {
  std::string names;
  for (const auto& rail : connection.rails()) names += (names.empty() ? "" : ", ") + rail->port().name;
  log({LogLevel::kInfo, kLogInit | kLogNet}, "RDMA to rank {} goes through {}", peer, names);
  const size_t nearest = ports_->describe().size();
  if (connection.rails().size() >= nearest || has_warned_of_rails_) return;
  has_warned_of_rails_ = true;
  log(LogLevel::kWarn,
      "this rank has {} RDMA ports and rank {} has {}; using the {} in common ({}). Check the cables, or choose the "
      "ports with HCCL_IB_HCA",
      nearest, peer, ports_of_peer, connection.rails().size(), names);
}

std::unique_ptr<platform::Path> VerbsTransport::take_path(int peer, platform::Lane lane) {
  auto attempt = attempts_.extract({peer, lane});
  return std::make_unique<VerbsPath>(peer, std::move(attempt.mapped().connection.value()), mr_table_);
}

void VerbsTransport::discard(int peer, platform::Lane lane) noexcept {
  auto attempt = attempts_.extract({peer, lane});
  if (attempt && attempt.mapped().is_accepting()) discarded_.insert(std::move(attempt));
}

void VerbsTransport::tick(Time now) {
  std::erase_if(discarded_, [](const auto& entry) { return !entry.second.is_accepting(); });
  FailoverTransport::tick(now);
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
  } catch (const Error& error) {
    log({LogLevel::kInfo, kLogInit | kLogNet}, "no GPUDirect RDMA, for which nvidia-peermem must be loaded: {}",
        error.what());
    return false;
  }
  has_device_memory_ = true;
  return true;
}

void VerbsTransport::add_events(std::pmr::vector<pollfd>& events) {
  const LockGuard lock(mutex());
  channels_.add_events(events);
}

}  // namespace hccl::verbs
