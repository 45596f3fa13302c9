#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/config/settings.h"

namespace hccl::verbs {

enum class LinkLayer : uint8_t { kInfiniBand, kRoceV1, kRoceV2 };
const char* name_of(LinkLayer fabric);

// A port's address. On RoCE it is an IPv6 address, or an IPv4 address mapped into one.
struct Gid {
  bool is_ipv4() const;
  bool is_link_local() const;
  bool shares_prefix(const Gid& other, unsigned bits) const;
  std::string text() const;

  bool operator==(const Gid&) const = default;

  std::array<uint8_t, 16> bytes{};
};

struct GidEntry {
  // As in "GID 3 (10.0.0.1, RoCE v2)".
  std::string describe() const;

  uint8_t index = 0;
  LinkLayer fabric = LinkLayer::kInfiniBand;
  Gid gid;
};

// From the valid entries of a RoCE port's table. Throws hcclInvalidArgument for a setting that is wrong, and
// hcclSystemError if the port has no GID to offer.
GidEntry choose_gid(std::span<const GidEntry> table, const VerbsSettings& settings, std::string_view port);

// How many leading bits the GIDs on its subnet share.
uint8_t subnet_bits_of(const GidEntry& entry);

}  // namespace hccl::verbs
