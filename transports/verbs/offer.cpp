#include "verbs/offer.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/serialize.h"
#include "verbs/protocol.h"

namespace hccl::verbs {
namespace {

// Of the offer and of all in protocol.h.
constexpr uint16_t kVersion = 1;

// The ports follow it.
struct OfferHead {
  uint16_t version;
  uint16_t ports;
  uint32_t max_message_bytes;
  uint64_t tie_breaker;
  uint64_t ring_address;
};
static_assert(sizeof(OfferHead) == 24);

bool is_valid(const PortOffer& port) {
  constexpr uint32_t kNumbers = 1 << 24;
  constexpr uint16_t kMinPacketBytes = 256;
  return port.queue_pair < kNumbers && port.first_packet < kNumbers && port.max_transfer_bytes >= kMaxPacketBytes &&
         port.megabits > 0 && std::has_single_bit(port.packet_bytes) && port.packet_bytes >= kMinPacketBytes &&
         port.packet_bytes <= kMaxPacketBytes && port.fabric <= LinkLayer::kRoceV2 && port.subnet_bits <= 128 &&
         port.is_near <= 1 && port.needs_global_route <= 1;
}

// Smaller is better. Nothing for ports that cannot talk.
std::optional<int> cost_of_pair(const PortOffer& a, const PortOffer& b) {
  constexpr int kCostOfARouter = 3;  // more than two far ports, because there may be none
  if (a.fabric != b.fabric || a.gid.is_ipv4() != b.gid.is_ipv4()) return std::nullopt;
  const bool is_one_subnet = a.gid.shares_prefix(b.gid, std::max(a.subnet_bits, b.subnet_bits));
  return (is_one_subnet ? 0 : kCostOfARouter) + 2 - a.is_near - b.is_near;
}

}  // namespace

std::string Offer::encode() const {
  const OfferHead head{kVersion, static_cast<uint16_t>(ports.size()), max_message_bytes, tie_breaker, ring_address};
  return Writer().put(head).put_array<PortOffer>(ports).take();
}

Offer parse_offer(std::string_view bytes) {
  Reader reader(bytes);
  const auto head = reader.get<OfferHead>();
  if (head.version != kVersion || head.ports == 0 || head.ports > kMaxRails) throw Malformed();
  Offer offer{head.tie_breaker, head.ring_address, head.max_message_bytes, reader.get_array<PortOffer>(head.ports)};
  if (!reader.at_end() || !std::ranges::all_of(offer.ports, is_valid)) throw Malformed();
  return offer;
}

std::vector<PortPair> pair_ports(std::span<const PortOffer> leader, std::span<const PortOffer> follower) {
  std::vector<PortPair> pairs;
  std::optional<int> least;
  for (size_t ours = 0; ours < leader.size(); ++ours) {
    for (size_t theirs = 0; theirs < follower.size(); ++theirs) {
      const std::optional<int> cost = cost_of_pair(leader[ours], follower[theirs]);
      if (!cost || (least && *cost > *least)) continue;
      if (cost != least) pairs.clear();
      least = cost;
      const auto shares_a_port = [&](const PortPair& pair) { return pair.leader == ours || pair.follower == theirs; };
      if (std::ranges::none_of(pairs, shares_a_port)) pairs.push_back({ours, theirs});
    }
  }
  return pairs;
}

}  // namespace hccl::verbs
