#pragma once

#include <array>
#include <vector>

#include "base/mutex.h"
#include "platform/device/device.h"

namespace hccl::engine {

// Pinned memory for programs that are too long to be a kernel's parameter. It grows, and gives nothing back to the
// driver while it lives, since that would wait for the device.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  explicit PinnedPool(platform::Device& device);

  // For the thread that holds the communicator. Any thread may drop the result.
  platform::PinnedMemory allocate(size_t bytes);

 private:
  static constexpr size_t kMinChunkBytes = 1 << 20;

  struct Block {
    std::byte* on_host;
    std::byte* on_device;
  };

  Block take(size_t size_class);

  platform::Device& device_;
  std::vector<platform::PinnedMemory> chunks_;
  size_t used_ = 0;  // of the latest chunk
  size_t capacity_ = kMinChunkBytes;

  Mutex mutex_;
  std::array<std::vector<Block>, 64> free_ GUARDED_BY(mutex_);  // by the logarithm of their size
};

}  // namespace hccl::engine
