#include "control/device_side.h"

#include "base/process.h"
#include "control/links.h"
#include "engine/pack.h"
#include "platform/cuda/cuda_device.h"

namespace hccl {
namespace {

void warn_once_of_lazy_loading() {
  struct Warned {
    std::atomic<bool> is_said{false};
  };
  if (!cuda::loads_kernels_lazily() || process_local<Warned>().is_said.exchange(true)) return;
  log(LogLevel::kWarn,
      "CUDA loads kernels lazily here, so the first launch of a kernel can deadlock with a call that is under way; set "
      "CUDA_MODULE_LOADING=EAGER");
}

}  // namespace

DeviceSide::DeviceSide(int ordinal, int rank, const Machine& machine, const Settings& settings, Connector& network)
    : ordinal_(ordinal),
      device_(std::make_unique<cuda::CudaDevice>(ordinal, machine.max_message_bytes, machine.ranks)),
      transport_(*device_, device_rings(machine), network),
      scratch_bytes_(most_scratch_bytes(machine, rank)),
      scratch_(device_->allocate(scratch_bytes_)),
      staging_(device_->allocate(Pack::capacity(machine))),
      resources_{*device_,
                 transport_,
                 {scratch_.get(), scratch_bytes_},
                 staging_.get(),
                 link_limits(*machine.graph, settings).message_bytes,
                 settings.abort_timeout,
                 settings.checks_pointers,
                 settings.launches_block} {
  warn_once_of_lazy_loading();
}

}  // namespace hccl
