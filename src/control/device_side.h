#pragma once

#include "engine/context.h"
#include "pcie/pcie_transport.h"

namespace hccl {

// What a rank on a device owns beside what every rank has.
class DeviceSide {
 public:
  // `network` is not used before the first call.
  DeviceSide(int ordinal, int rank, const Machine& machine, const Settings& settings, Connector& network);

  int ordinal() const { return ordinal_; }
  pcie::PcieTransport& transport() { return transport_; }
  const DeviceResources& resources() const { return resources_; }

 private:
  int ordinal_;
  std::unique_ptr<Accelerator> device_;
  pcie::PcieTransport transport_;
  size_t scratch_bytes_;
  DeviceMemory scratch_;
  DeviceMemory staging_;
  DeviceResources resources_;
};

}  // namespace hccl
