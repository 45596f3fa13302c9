#include "torch_backend/meeting.h"

#include <c10/core/Device.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "shared/priorities.h"

namespace hccl::python {
namespace {

// A store's own wait cannot be interrupted.
void await_key(c10d::Store& store, const std::string& key, std::chrono::milliseconds timeout,
               const std::function<std::string()>& explain) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!store.check({key})) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout) throw Failure(hcclRemoteError, explain());
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 8, 200us, 100ms));
    throw_if_signalled();
  }
}

}  // namespace

hcclOptions_t options_for(c10::Device device, hcclPriority_t priority) {
  TORCH_CHECK_VALUE(device.is_cpu() || device.is_cuda(), "hccl serves CPU and CUDA tensors, not those on ", device);
  hcclOptions_t options = options_with(priority);
  if (device.is_cuda()) options.memory = hcclMemoryCuda;
  if (device.has_index()) options.device = device.index();  // NOLINT(bugprone-signed-char-misuse): a number
  return options;
}

std::unique_ptr<Team> meet(c10d::Store& store, const std::string& name, int rank, int ranks,
                           const hcclOptions_t& options, std::chrono::milliseconds timeout) {
  // A store may have served an earlier group of this name, so the keys count the meetings.
  const int64_t arrival = store.add("hccl/" + name + "/arrivals", 1) - 1;
  const std::string prefix = c10::str("hccl/", name, "/", arrival / ranks, "/");
  store.set(prefix + std::to_string(rank), "");

  // The last to come makes the id, so that the library's own wait is short.
  hcclUniqueId id{};
  if (arrival % ranks == ranks - 1) {
    check(hcclGetUniqueId(&id));
    store.set(prefix + "id", std::string(id.internal, sizeof id.internal));
  } else {
    await_key(store, prefix + "id", timeout, [&] {
      std::vector<int> absent;
      for (int other = 0; other < ranks; ++other) {
        if (!store.check({prefix + std::to_string(other)})) absent.push_back(other);
      }
      return c10::str("timeout after ", timeout.count(), " ms on rank ", rank, " of ", name, ": rank ",
                      c10::Join(", ", absent), " did not join");
    });
    const std::vector<uint8_t> bytes = store.get(prefix + "id");
    std::memcpy(id.internal, bytes.data(), std::min(bytes.size(), sizeof id.internal));
  }

  hcclConfig_t config = HCCL_CONFIG_INITIALIZER;
  config.commName = name.c_str();
  hcclComm_t comm = nullptr;
  const hcclResult_t result = hcclCommInitRankWithOptions(&comm, ranks, rank, 1, &id, &config, &options);
  return std::make_unique<Team>(result, comm);
}

}  // namespace hccl::python
