#include "platform/host/allocations.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/process.h"
#include "platform/host/shared_heap.h"

namespace hccl::platform {

void* Allocations::allocate(size_t bytes) {
  // A forked child inherits references but no blocks, and must leave its parent's pages alone.
  const auto deleter = [this, generation = fork_generation.load()](Block* block) {
    if (block->data && generation == fork_generation) release(*block);
    delete block;
  };
  const std::shared_ptr<Block> block(new Block{nullptr, round_up(bytes, page_size())}, deleter);
  block->data = process_local<SharedHeap>().allocate(bytes);
  const LockGuard lock(mutex_);
  entries_[reinterpret_cast<uintptr_t>(block->data)] = {block, block};
  is_used_ = true;
  return block->data;
}

void Allocations::free(void* address) {
  Reference callers;  // outlives the lock, which the last reference takes
  const LockGuard lock(mutex_);
  const auto found = entries_.find(reinterpret_cast<uintptr_t>(address));
  if (found != entries_.end()) callers.swap(found->second.callers);
  if (!callers) reject("{} is not a live result of hcclMemAlloc in this process", address);
}

void Allocations::release(const Block& block) noexcept {
  {
    const LockGuard lock(mutex_);
    entries_.erase(reinterpret_cast<uintptr_t>(block.data));
  }
  process_local<SharedHeap>().free(block.data);
}

Allocations::Reference Allocations::retain(uintptr_t address) {
  if (!is_used_) return nullptr;
  Reference nearest;  // as in free()
  const LockGuard lock(mutex_);
  const auto after = entries_.upper_bound(address);
  if (after != entries_.begin()) nearest = std::prev(after)->second.block.lock();
  return nearest && nearest->contains(address) ? nearest : nullptr;
}

void RetainedMemory::add(uintptr_t address) {
  // Consecutive calls mostly use the same input and output blocks, which spares them the lock.
  const std::span latest = std::span(blocks_).last(std::min<size_t>(blocks_.size(), 2));
  if (std::ranges::any_of(latest, [&](const Allocations::Reference& block) { return block->contains(address); })) {
    return;
  }
  if (Allocations::Reference block = process_local<Allocations>().retain(address)) blocks_.push_back(std::move(block));
}

}  // namespace hccl::platform
