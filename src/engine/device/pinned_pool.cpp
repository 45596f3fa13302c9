#include "engine/device/pinned_pool.h"

#include <bit>

namespace hccl::engine {
namespace {

constexpr size_t kMinBlockBytes = 4 << 10;

}  // namespace

PinnedPool::PinnedPool(platform::Device& device) : device_(device), chunks_{device.allocate_pinned(kMinChunkBytes)} {}

PinnedPool::Block PinnedPool::take(size_t size_class) {
  if (const LockGuard lock(mutex_); !free_[size_class].empty()) {
    const Block block = free_[size_class].back();
    free_[size_class].pop_back();
    return block;
  }
  const size_t bytes = size_t{1} << size_class;
  if (used_ + bytes > capacity_) {
    const size_t capacity = std::max(bytes, kMinChunkBytes);
    chunks_.push_back(device_.allocate_pinned(capacity));
    capacity_ = capacity;
    used_ = 0;
  }
  const size_t offset = used_;
  used_ += bytes;
  return {chunks_.back().on_host.get() + offset, chunks_.back().on_device + offset};
}

platform::PinnedMemory PinnedPool::allocate(size_t bytes) {
  const auto size_class = static_cast<size_t>(std::bit_width(std::max(bytes, kMinBlockBytes) - 1));
  const Block block = take(size_class);
  const auto free_block = [pool = shared_from_this(), size_class, block](std::byte* /*same*/) noexcept {
    try {
      const LockGuard lock(pool->mutex_);
      pool->free_[size_class].push_back(block);
    } catch (const std::bad_alloc&) {
      // The block is not reused, and is freed with its chunk.
    }
  };
  return {{block.on_host, free_block}, block.on_device};
}

}  // namespace hccl::engine
