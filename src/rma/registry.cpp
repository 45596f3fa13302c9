#include "rma/registry.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "base/error.h"

namespace hccl::rma {
namespace {

struct Mapped {
  uintptr_t start = 0;
  uintptr_t end = 0;
  std::string rights;
};

std::vector<Mapped> read_memory_map() {
  std::vector<Mapped> map;
  std::ifstream file("/proc/self/maps");
  char dash = 0;
  for (Mapped next; file >> std::hex >> next.start >> dash >> next.end >> next.rights;) {
    map.push_back(next);
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return map;
}

}  // namespace

// Without this check, a peer's request for unmapped memory would crash this process. Without /proc, the caller is
// trusted.
std::vector<MemoryRegion> probe_host_memory(std::span<const std::span<std::byte>> memories) {
  const std::vector<Mapped> map = read_memory_map();
  std::vector<MemoryRegion> regions;
  for (const std::span<std::byte> memory : memories) {
    MemoryRegion& region = regions.emplace_back(MemoryRegion{.memory = memory});
    const auto start = reinterpret_cast<uintptr_t>(memory.data());
    auto next = std::ranges::upper_bound(map, start, {}, &Mapped::end);
    for (uintptr_t at = start; !map.empty() && at - start < memory.size(); ++next) {
      if (next == map.end() || next->start > at || !next->rights.starts_with('r')) {
        reject("the {} bytes at {} are not all host memory that this process can read", memory.size(),
               static_cast<const void*>(memory.data()));
      }
      region.is_writable &= next->rights.starts_with("rw");
      at = next->end;
    }
  }
  return regions;
}

void Registry::add(std::span<const MemoryRegion> regions) {
  std::map<Key, RegionRef> by_key;
  std::multimap<const std::byte*, Key> by_address;
  for (const MemoryRegion& region : regions) {
    by_key.emplace(region.key, std::make_shared<Registration>(region));
    by_address.emplace(region.memory.data(), region.key);
  }
  const LockGuard lock(mutex_);
  by_key_.merge(by_key);
  by_address_.merge(by_address);
}

std::shared_future<void> Registry::deregister(Key key) {
  const LockGuard lock(mutex_);
  const auto entry = by_key_.extract(key);
  if (!entry) reject("key {:#x} is not a live registration", key);
  const auto [first, last] = by_address_.equal_range(entry.mapped()->memory.data());
  by_address_.erase(std::find_if(first, last, [&](const auto& other) { return other.second == key; }));
  entry.mapped()->is_deregistered = true;
  return entry.mapped()->ended.get_future().share();
}

RegionRef Registry::find(Key key) const {
  const LockGuard lock(mutex_);
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second;
}

RegionRef Registry::grant(Key key, uint64_t end, Access access) const {
  RegionRef region_ref = find(key);
  if (!region_ref) reject("key {:#x} is unknown, or has been deregistered", key);
  const MemoryRegion& region = *region_ref;
  if (!(access == Access::kRead ? region.peers_may_read : region.peers_may_write)) {
    reject("key {:#x} gives no right to {}", key, access == Access::kRead ? "read" : "write");
  }
  if (end > region.memory.size()) {
    reject("a range ends at byte {}, but key {:#x} has only {}", end, key, region.memory.size());
  }
  return region_ref;
}

// Regions may overlap, so the nearest start need not be the one.
RegionRef Registry::covering(std::span<const std::byte> memory, bool is_written) const {
  const LockGuard lock(mutex_);
  for (auto next = std::make_reverse_iterator(by_address_.upper_bound(memory.data())); next != by_address_.rend();
       ++next) {
    const RegionRef& region_ref = by_key_.at(next->second);
    if (region_ref->contains(memory) && (region_ref->is_writable || !is_written)) return region_ref;
  }
  return nullptr;
}

}  // namespace hccl::rma
