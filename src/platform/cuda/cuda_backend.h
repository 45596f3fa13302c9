#pragma once

#include "platform/device/backend.h"

namespace hccl::cuda {

const platform::DeviceBackend& backend();

}  // namespace hccl::cuda
