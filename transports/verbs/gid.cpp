#include "verbs/gid.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <tuple>
#include <vector>

#include "base/text.h"

namespace hccl::verbs {
namespace {

constexpr unsigned kGidBits = 128;
constexpr unsigned kBitsBeforeIpv4 = 96;
constexpr size_t kIpv4At = kBitsBeforeIpv4 / 8;
constexpr Gid kAnyIpv4{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

struct Subnet {
  Gid base;
  unsigned bits = 0;
};

Subnet parse_subnet(const std::string& text) {
  if (text.empty()) return {};
  const std::vector<std::string_view> parts = split(text, '/');
  const std::string address(parts.front());
  const int64_t bits = parts.size() == 2 ? parse_integer(parts.back()).value_or(-1) : -1;
  Gid base = kAnyIpv4;
  if (bits >= 0 && bits <= 32 && inet_pton(AF_INET, address.c_str(), &base.bytes[kIpv4At]) == 1) {
    return {base, kBitsBeforeIpv4 + static_cast<unsigned>(bits)};
  }
  if (bits >= 0 && bits <= kGidBits && inet_pton(AF_INET6, address.c_str(), base.bytes.data()) == 1) {
    return {base, static_cast<unsigned>(bits)};
  }
  reject("HCCL_IB_ADDR_RANGE={} is no subnet; write one such as 10.0.0.0/16 or fd00::/64", text);
}

std::string list_gids(std::span<const GidEntry> table) {
  std::string list;
  for (const GidEntry& entry : table) list += (list.empty() ? "" : ", ") + entry.describe();
  return list;
}

Gid as_gid(const sockaddr& address) {
  Gid gid = kAnyIpv4;
  if (address.sa_family == AF_INET) {
    std::memcpy(&gid.bytes[kIpv4At], &reinterpret_cast<const sockaddr_in&>(address).sin_addr, sizeof(in_addr));
  } else {
    std::memcpy(gid.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, sizeof(in6_addr));
  }
  return gid;
}

}  // namespace

bool Gid::is_ipv4() const { return shares_prefix(kAnyIpv4, kBitsBeforeIpv4); }

bool Gid::is_link_local() const {
  return is_ipv4() ? bytes[kIpv4At] == 169 && bytes[kIpv4At + 1] == 254 : shares_prefix({{0xfe, 0x80}}, 10);
}

bool Gid::shares_prefix(const Gid& other, unsigned bits) const {
  const auto [ours, theirs] = std::ranges::mismatch(bytes, other.bytes);
  return ours == bytes.end() ||
         (ours - bytes.begin()) * 8 + std::countl_zero(static_cast<uint8_t>(*ours ^ *theirs)) >= bits;
}

std::string Gid::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return inet_ntop(is_ipv4() ? AF_INET : AF_INET6, &bytes[is_ipv4() ? kIpv4At : 0], buffer.data(), buffer.size());
}

const char* name_of(LinkLayer fabric) {
  constexpr std::array kNames{"InfiniBand", "RoCE v1", "RoCE v2"};
  return kNames[static_cast<size_t>(fabric)];
}

std::string GidEntry::describe() const { return fmt::format("GID {} ({}, {})", index, gid.text(), name_of(fabric)); }

GidEntry choose_gid(std::span<const GidEntry> table, const VerbsSettings& settings, std::string_view port) {
  const Subnet range = parse_subnet(settings.address_range);
  if (table.empty()) throw Error(hcclSystemError, "it has no GID; give its network interface an address");
  if (settings.gid_index >= 0) {
    const auto named = std::ranges::find(table, settings.gid_index, &GidEntry::index);
    if (named != table.end()) return *named;
    reject("HCCL_IB_GID_INDEX={} is not valid on {}, which has {}; choose one of them, or leave it unset",
           settings.gid_index, port, list_gids(table));
  }

  const auto is_out_of_range = [&](const GidEntry& entry) { return !entry.gid.shares_prefix(range.base, range.bits); };
  const GidEntry best = std::ranges::min(table, {}, [&](const GidEntry& entry) {
    return std::tuple(is_out_of_range(entry), entry.gid.is_link_local(),
                      entry.fabric != (settings.roce_version == 1 ? LinkLayer::kRoceV1 : LinkLayer::kRoceV2),
                      entry.gid.is_ipv4() == (settings.address_family == AF_INET6));
  });
  if (is_out_of_range(best)) {
    throw Error(hcclSystemError, "HCCL_IB_ADDR_RANGE={} holds none of {}", settings.address_range, list_gids(table));
  }
  return best;
}

uint8_t subnet_bits_of(const GidEntry& entry) {
  if (entry.fabric == LinkLayer::kInfiniBand || (entry.gid.is_link_local() && !entry.gid.is_ipv4())) {
    return kGidBits / 2;
  }
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return kGidBits;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(interfaces, freeifaddrs);
  for (const ifaddrs* interface = interfaces; interface; interface = interface->ifa_next) {
    const int family = interface->ifa_addr && interface->ifa_netmask ? interface->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || as_gid(*interface->ifa_addr) != entry.gid) continue;
    const Gid mask = as_gid(*interface->ifa_netmask);
    int host_bits = 0;
    for (const uint8_t byte : std::span(mask.bytes).subspan(family == AF_INET ? kIpv4At : 0)) {
      host_bits += 8 - std::popcount(byte);
    }
    return static_cast<uint8_t>(int{kGidBits} - host_bits);
  }
  return kGidBits;
}

}  // namespace hccl::verbs
