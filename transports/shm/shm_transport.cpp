#include "shm/shm_transport.h"

#include "base/process.h"

namespace hccl::shm {
namespace {

size_t X(const char* n, size_t d) { return getenv(n) ? atol(getenv(n)) : d; }

// On AMD's cores the kernel's one copy, with its page pinning, is slower than two through the shared cache.
bool single_copy_pays(bool /*crowded*/) {
#ifdef __x86_64__
  return !__builtin_cpu_is("amd");
#else
  return true;
#endif
}

SendPolicy choose_policy(Protocols protocols, SingleCopy single_copy, bool crowded) {
  const size_t kLongestPayingRun = X("X_RUN", 160);
  const size_t kShortestHeapLoan = X("X_LOAN", 8 << 10);
  constexpr size_t kShortestPrivateLoan = 16 << 10;

  SendPolicy policy{0, kShortestHeapLoan, SIZE_MAX};
  if (protocols.ll) policy.shortest_pooled = kHeadPayload + 1;
  if (protocols.ll128) policy.shortest_pooled = (protocols.simple ? kLongestPayingRun : kLongestInline) + 1;
  if (single_copy == SingleCopy::kOn || (single_copy == SingleCopy::kAuto && single_copy_pays(crowded))) {
    policy.shortest_private_loan = kShortestPrivateLoan;
  }
  return policy;
}

}  // namespace

ShmTransport::ShmTransport(int rank, int ranks, const Layout& layout, SingleCopy single_copy, bool crowded, Doorbell& doorbell)
    : rank_(rank),
      layout_(layout),
      policy_(choose_policy(layout.protocols(), single_copy, crowded)),
      doorbell_(doorbell),
      heap_(process_local<SharedHeap>()),
      heap_index_(heap_),
      file_(create_memory_file("hccl-segment", layout.segment_bytes())),
      segment_(Segment::create(file_, layout.segment_bytes())),
      peers_(static_cast<size_t>(ranks)) {
  doorbell.announce_naps_at(segment_.header().naps);
}

std::array<int, 3> ShmTransport::descriptors_for_peers() const {
  return {file_.get(), heap_.file().get(), doorbell_.descriptor().get()};
}

void ShmTransport::attach(int peer, Handles handles) {
  peers_[static_cast<size_t>(peer)] = std::make_unique<Peer>(peer, std::move(handles), layout_.segment_bytes());
}

Inlet& ShmTransport::inlet(int peer, Lane lane) {
  return inlets_.try_emplace({peer, lane}, layout_, segment_, rank_, attached(peer), lane).first->second;
}

Outlet& ShmTransport::outlet(std::span<const int> peers, Lane lane) {
  std::vector<Channel*> channels;
  for (const int peer : peers) {
    channels.push_back(&channels_.try_emplace({peer, lane}, layout_, segment_, rank_, attached(peer), lane).first->second);
  }
  // Only collectives fan out, so one pool serves every set of peers.
  const bool fans_out = peers.size() > 1;
  const LinkKey key{fans_out ? kSeveralPeers : peers.front(), lane};
  Pool& pool = pools_.try_emplace(key, segment_, fans_out ? layout_.fan_out_pool() : layout_.pool(peers.front(), lane)).first->second;
  return outlets_.try_emplace({{peers.begin(), peers.end()}, lane}, std::move(channels), pool, segment_, heap_index_, policy_).first->second;
}

void ShmTransport::withdraw_loans() noexcept {
  segment_.header().loans_withdrawn = true;
  std::atomic_thread_fence(std::memory_order_release);  // ahead of the caller's next write to a lent buffer
}

}  // namespace hccl::shm
