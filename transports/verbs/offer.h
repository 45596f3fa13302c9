#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "verbs/gid.h"

namespace hccl::verbs {

// A port, and the queue pair that waits on it for one link.
struct PortOffer {
  Gid gid;
  uint32_t queue_pair;
  uint32_t first_packet;  // its sequence number
  uint32_t ring_key;
  uint32_t max_transfer_bytes;
  uint32_t megabits;
  uint16_t lid;
  uint16_t packet_bytes;
  LinkLayer fabric;
  uint8_t subnet_bits;
  uint8_t is_near;
  uint8_t needs_global_route;
};
static_assert(sizeof(PortOffer) == 44);

// What one end of a link tells the other, over the control connection.
struct Offer {
  std::string encode() const;

  uint64_t tie_breaker = 0;  // random; the end with the smaller one leads the handshake
  uint64_t ring_address = 0;
  uint32_t max_message_bytes = 0;
  std::vector<PortOffer> ports;
};

// Takes any bytes, and throws Malformed unless they are an offer with every field in its range.
Offer parse_offer(std::string_view bytes);

struct PortPair {
  size_t leader;
  size_t follower;

  bool operator==(const PortPair&) const = default;
};

// The rails to try: ports on one subnet if there are any, and of those the nearest, in the order of the lists.
std::vector<PortPair> pair_ports(std::span<const PortOffer> leader, std::span<const PortOffer> follower);

}  // namespace hccl::verbs
