#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "base/mutex.h"
#include "platform/host/range_allocator.h"

namespace hccl::platform {

// The memory behind hcclMemAlloc: ranges of one sparse file for the whole process. A communicator's peers get that file
// once, on connecting, so a zero-copy message is just an offset, and allocations cost no descriptors and no handshakes.
class SharedHeap {
 public:
  // Finds buffers in the heap without a lock while the heap stays as it is. For one thread at a time.
  class Index {
   public:
    explicit Index(SharedHeap& heap) : heap_(heap) {}
    std::optional<size_t> offset_of(std::span<const std::byte> memory) noexcept;

   private:
    struct Range {
      uintptr_t address;
      size_t bytes;
      size_t offset;
    };
    std::optional<Range> range_before(uintptr_t address);

    SharedHeap& heap_;
    uint64_t version_ = 0;
    std::vector<Range> ranges_;  // a copy of the heap's, by address
    size_t stale_lookups_ = 0;
  };

  SharedHeap();

  const Fd& file() const { return file_; }
  void* allocate(size_t bytes);
  // `address` is a live result of allocate().
  void free(void* address) noexcept;

 private:
  struct Block {
    size_t offset;
    Mapping mapping;
  };

  Fd file_;
  Mutex mutex_;
  size_t file_bytes_ GUARDED_BY(mutex_);
  // Peers map the first page at once, so it stays empty.
  RangeAllocator offsets_ GUARDED_BY(mutex_) = RangeAllocator(page_size());
  std::map<uintptr_t, Block> blocks_ GUARDED_BY(mutex_);  // by address
  std::atomic<uint64_t> version_{0};
};

}  // namespace hccl::platform
