#include "hixl/region_table.h"

#include "base/process.h"
#include "platform/device/backend.h"

namespace hccl::hixl {

RegionTable::RegionTable(int device) {
  if (device != HCCL_DEVICE_HOST) device_memory_ = platform::device_backend().address_space(device);
}

bool RegionTable::is_on_device(const std::byte* address) const {
  return device_memory_ && device_memory_->contains(address);
}

std::vector<rma::MemoryRegion> RegionTable::probe_regions(std::span<const std::span<std::byte>> buffers) const {
  if (!is_on_device(buffers.front().data())) {
    try {
      return rma::probe_host_memory(buffers);
    } catch (const Error& error) {
      reject("{}; a device's memory needs an endpoint whose options name that device", error.what());
    }
  }
  std::vector<rma::MemoryRegion> regions;
  for (const std::span<std::byte> buffer : buffers) {
    if (!is_on_device(buffer.data()) || !is_on_device(&buffer.back())) {
      reject("the {} bytes at {} are not all memory of CUDA device {}", buffer.size(),
             static_cast<const void*>(buffer.data()), device_memory_->ordinal());
    }
    rma::MemoryRegion& region = regions.emplace_back(rma::MemoryRegion{.memory = buffer, .is_on_device = true});
    region.allocation = device_memory_->allocation_around(buffer);
    if (region.allocation) region.allocation_key = device_memory_->share(region.allocation);
  }
  return regions;
}

RegionTable::Entry RegionTable::add(Entry entry, std::span<const std::span<std::byte>> buffers, unsigned rights) {
  if ((rights & ~(HIXL_READ | HIXL_WRITE)) != 0) reject("rights is {}; use HIXL_READ, HIXL_WRITE, both or 0", rights);
  std::vector<rma::MemoryRegion> regions = probe_regions(buffers);
  // Keys are random, so that a stale one matches no later registration, even of another process.
  entry.key = (random_word() >> 2) + 1 + (regions.front().is_on_device ? rma::kDeviceBit : 0);
  entry.buffers = buffers.size();
  entry.bytes = buffers.front().size();
  for (Key key = entry.key; rma::MemoryRegion & region : regions) {
    region.key = key;
    ++key;
    region.peers_may_read = (rights & HIXL_READ) != 0;
    region.peers_may_write = (rights & HIXL_WRITE) != 0;
    if (region.peers_may_write && !region.is_writable) {
      reject("the memory at {} is read-only, so it cannot have HIXL_WRITE", static_cast<void*>(region.memory.data()));
    }
  }
  const LockGuard lock(mutex_);
  if (keys_by_name_.contains(entry.name)) reject("the name \"{}\" is taken on this endpoint", entry.name);
  entries_.emplace(entry.key, entry);
  if (!entry.name.empty()) keys_by_name_.emplace(entry.name, entry.key);
  registry_.add(regions);
  return entry;
}

std::vector<std::shared_future<void>> RegionTable::remove(Key key, bool is_cache) {
  const LockGuard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.layout.has_value() != is_cache) {
    reject("key {:#x} is not a live registration of this endpoint", key);
  }
  std::vector<std::shared_future<void>> ends;
  for (size_t index = 0; index < found->second.buffers; ++index) ends.push_back(registry_.deregister(key + index));
  keys_by_name_.erase(found->second.name);
  entries_.erase(found);
  return ends;
}

RegionTable::Entry RegionTable::find(std::string_view name, bool is_cache) const {
  const LockGuard lock(mutex_);
  const auto found = keys_by_name_.find(name);
  if (found == keys_by_name_.end() || entries_.at(found->second).layout.has_value() != is_cache) {
    reject("it has no {} named \"{}\"", is_cache ? "cache" : "registration", name);
  }
  return entries_.at(found->second);
}

std::shared_ptr<KvArrivals> RegionTable::arrivals_of(Key key) const {
  const LockGuard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || !found->second.arrivals) reject("that cache has been destroyed");
  return found->second.arrivals;
}

void RegionTable::visit_caches(const std::function<void(KvArrivals&)>& visit) const {
  const LockGuard lock(mutex_);
  for (const auto& [key, entry] : entries_) {
    if (entry.arrivals) visit(*entry.arrivals);
  }
}

}  // namespace hccl::hixl
