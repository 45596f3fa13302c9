#include "platform/device/backend.h"

#include "platform/cuda/cuda_backend.h"

namespace hccl::platform {

const DeviceBackend& device_backend() { return cuda::backend(); }

}  // namespace hccl::platform
