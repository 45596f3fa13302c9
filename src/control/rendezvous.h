#pragma once

#include <hccl.h>

#include "base/settings.h"
#include "control/address.h"

namespace hccl {

using Secret = std::array<uint64_t, 2>;

Secret random_secret();

// Where the ranks of one init meet: the content of a hcclUniqueId.
struct Rendezvous {
  // Opens a root in this process, unless HCCL_COMM_ID names the place.
  static Rendezvous create(const Settings& settings);
  // A place that every rank can work out for itself. Rank 0 opens the root there during init.
  static Rendezvous agreed(const Address& address, const Settings& settings);

  static Rendezvous from_id(const hcclUniqueId& id);
  hcclUniqueId to_id() const;

  Address address;
  Secret ticket{};
  bool opened_by_rank_zero = false;
};

// Frames between a rank and the root start with one of these.
enum class RootFrame : uint8_t {
  kHello,         // magic, oldest and newest protocol, ticket, then a RootHello
  kAdmitted,      // protocol
  kContribution,  // text
  kTable,         // each rank's text
  kFailure,       // Error
};

constexpr uint32_t kRootMagic = 0x6c636368;  // "hccl"
constexpr size_t kLongestRankFrame = 4096;
constexpr int kInitRounds = 2;  // the ranks' facts, then that they are ready

struct RootHello {
  int32_t rank;
  int32_t ranks;  // 0 dismisses a root that will not be used
  uint64_t process;
  Duration patience;
};

}  // namespace hccl
