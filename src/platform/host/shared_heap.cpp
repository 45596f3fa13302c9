#include "platform/host/shared_heap.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>

namespace hccl::platform {

SharedHeap::SharedHeap() : file_(create_memory_file("hccl-heap", page_size())), file_bytes_(page_size()) {}

void* SharedHeap::allocate(size_t bytes) {
  // The kernel would grant any size, and kill the process when it came to use it.
  const size_t installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  if (bytes > installed) throw Error(hcclSystemError, "cannot allocate {} bytes: this host has {}", bytes, installed);
  bytes = round_up(bytes, page_size());

  const LockGuard lock(mutex_);
  const size_t offset = offsets_.allocate(bytes, bytes >= kHugePage ? kHugePage : page_size());
  try {
    if (offset + bytes > file_bytes_) {
      grow_memory_file(file_, offset + bytes);
      file_bytes_ = offset + bytes;
    }
    Mapping mapping(file_, offset, bytes, Mapping::Owner::kSelf);
    std::byte* const data = mapping.data();
    blocks_.emplace(reinterpret_cast<uintptr_t>(data), Block{offset, std::move(mapping)});
    ++version_;
    return data;
  } catch (...) {
    offsets_.free(offset, bytes);
    throw;
  }
}

void SharedHeap::free(void* address) noexcept {
  const LockGuard lock(mutex_);
  const auto found = blocks_.find(reinterpret_cast<uintptr_t>(address));
  assert(found != blocks_.end());
  const auto& [offset, mapping] = found->second;
  // Unmapping alone would leave the pages in the file.
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(mapping.size()));
  offsets_.free(offset, mapping.size());
  ++version_;
  blocks_.erase(found);
}

// The index copies the heap's table again only after as many locked lookups as it has blocks, so a program that
// allocates between its calls pays a constant for each.
std::optional<SharedHeap::Index::Range> SharedHeap::Index::range_before(uintptr_t address) {
  if (version_ == heap_.version_) {
    const auto after = std::ranges::upper_bound(ranges_, address, {}, &Range::address);
    return after == ranges_.begin() ? std::nullopt : std::optional(*std::prev(after));
  }
  const auto range_of = [](const auto& entry) {
    return Range{entry.first, entry.second.mapping.size(), entry.second.offset};
  };
  const LockGuard lock(heap_.mutex_);
  ++stale_lookups_;
  if (stale_lookups_ >= heap_.blocks_.size()) {
    ranges_.resize(heap_.blocks_.size());
    std::ranges::transform(heap_.blocks_, ranges_.begin(), range_of);
    version_ = heap_.version_;
    stale_lookups_ = 0;
  }
  const auto after = heap_.blocks_.upper_bound(address);
  return after == heap_.blocks_.begin() ? std::nullopt : std::optional(range_of(*std::prev(after)));
}

std::optional<size_t> SharedHeap::Index::offset_of(std::span<const std::byte> memory) noexcept {
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  try {
    const std::optional<Range> range = range_before(address);
    if (!range || address + memory.size() > range->address + range->bytes) return std::nullopt;
    return range->offset + (address - range->address);
  } catch (const std::bad_alloc&) {
    return std::nullopt;  // the buffer is sent as plain memory
  }
}

}  // namespace hccl::platform
