#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/mutex.h"

namespace hccl::platform {

// Counts the references to each block of hcclMemAlloc's host memory. The caller has one until hcclMemFree, and work
// that will use the block later has others. The block goes back to the shared heap with the last, so freeing neither
// waits for that work nor changes its data. Use the process_local() one.
class Allocations {
 public:
  struct Block {
    bool contains(uintptr_t address) const { return address - reinterpret_cast<uintptr_t>(data) < bytes; }

    void* data;
    size_t bytes;
  };
  using Reference = std::shared_ptr<const Block>;

  void* allocate(size_t bytes);
  void free(void* address);
  // Null for any other memory.
  Reference retain(uintptr_t address);

 private:
  struct Entry {
    std::weak_ptr<const Block> block;
    Reference callers;  // null once it has been freed
  };

  void release(const Block& block) noexcept;

  std::atomic<bool> is_used_{false};
  Mutex mutex_;
  std::map<uintptr_t, Entry> entries_ GUARDED_BY(mutex_);  // by address
};

// The blocks that some deferred work uses.
class RetainedMemory {
 public:
  // Does nothing for memory from elsewhere.
  void add(uintptr_t address);
  void add(const void* address) { add(reinterpret_cast<uintptr_t>(address)); }
  void clear() noexcept { blocks_.clear(); }

 private:
  std::vector<Allocations::Reference> blocks_;
};

}  // namespace hccl::platform
