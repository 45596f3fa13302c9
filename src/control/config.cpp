#include "control/config.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "base/error.h"

namespace hccl {
namespace {

// Fields that are newer than the caller's header hold whatever followed its struct.
size_t bytes_known_to(unsigned version) {
  if (version < HCCL_VERSION(2, 14, 0)) return offsetof(hcclConfig_t, blocking);
  if (version < HCCL_VERSION(2, 17, 0)) return offsetof(hcclConfig_t, cgaClusterSize);
  if (version < HCCL_VERSION(2, 18, 0)) return offsetof(hcclConfig_t, splitShare);
  if (version < HCCL_VERSION(2, 25, 0)) return offsetof(hcclConfig_t, trafficClass);
  if (version < HCCL_VERSION(2, 27, 0)) return offsetof(hcclConfig_t, commName);
  if (version < HCCL_VERSION(2, 28, 0)) return offsetof(hcclConfig_t, nChannelsPerNetPeer);
  return sizeof(hcclConfig_t);
}

void check_field(const char* name, int value, int least, int most) {
  if (value != HCCL_CONFIG_UNDEF_INT && (value < least || value > most)) {
    reject("config.{} is {}; it must be from {} to {}", name, value, least, most);
  }
}

}  // namespace

Config read_config(const hcclConfig_t* config, Config defaults) {
  if (!config) return defaults;
  hcclConfig_t known = HCCL_CONFIG_INITIALIZER;
  if (config->size < offsetof(hcclConfig_t, blocking) || config->magic != known.magic) {
    reject("the config was not initialised; start from HCCL_CONFIG_INITIALIZER");
  }
  std::memcpy(&known, config, std::min(config->size, bytes_known_to(config->version)));

  check_field("blocking", known.blocking, 0, 1);
  check_field("splitShare", known.splitShare, 0, 1);
  check_field("shrinkShare", known.shrinkShare, 0, 1);
  check_field("collnetEnable", known.collnetEnable, 0, 1);
  check_field("nvlinkCentricSched", known.nvlinkCentricSched, 0, 1);
  check_field("cgaClusterSize", known.cgaClusterSize, 0, INT_MAX);
  check_field("maxCTAs", known.maxCTAs, 1, INT_MAX);
  check_field("minCTAs", known.minCTAs, 1, known.maxCTAs == HCCL_CONFIG_UNDEF_INT ? INT_MAX : known.maxCTAs);

  if (known.blocking != HCCL_CONFIG_UNDEF_INT) defaults.blocking = known.blocking == 1;
  if (known.commName) defaults.name = known.commName;
  return defaults;
}

}  // namespace hccl
