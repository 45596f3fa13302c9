#pragma once

#include <optional>

#include "algorithms/tuning/tuner.h"
#include "base/config/settings.h"
#include "engine/device/resources.h"
#include "engine/exec/channel_budget.h"
#include "engine/exec/health_monitor.h"
#include "engine/fusion/fusion_vote_state.h"
#include "engine/qos/qos_class.h"
#include "platform/wait/doorbell.h"

namespace hccl::engine {

// The control plane's objects and settings that the engine uses. The engine owns none of the objects.
struct CommResources {
  int rank;
  const algo::Tuner& tuner;
  const platform::HostKernels& host_kernels;
  platform::Connector& connector;
  HealthMonitor& health_monitor;
  platform::Doorbell& doorbell;
  QosClass& qos_class;
  FusionVoteState& vote_state;
  Fusion fusion;
  ChannelBudget channels;
  bool tunes_online = false;
  std::optional<DeviceResources> on_device{};
};

}  // namespace hccl::engine
