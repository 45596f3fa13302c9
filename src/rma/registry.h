#pragma once

#include <atomic>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "platform/device/device.h"
#include "platform/host/allocations.h"

namespace hccl::rma {

using Key = uint64_t;
// Set in the keys of device memory, so that an initiator knows what it writes to.
constexpr Key kDeviceBit = Key{1} << 63;

enum class Access : uint8_t { kRead, kWrite };

struct MemoryRegion {
  bool contains(std::span<const std::byte> part) const {
    const size_t offset = reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(memory.data());
    return offset <= memory.size() && part.size() <= memory.size() - offset;
  }

  Key key = 0;
  std::span<std::byte> memory;
  bool peers_may_read = false;
  bool peers_may_write = false;
  bool is_writable = true;
  bool is_on_device = false;
  platform::DeviceMemory allocation{};  // around it, if other processes can open that
  platform::Device::IpcKey allocation_key{};
};

// A registered memory region. Whatever may touch the memory holds a RegionRef, and deregistration waits for the last.
struct Registration : MemoryRegion {
  explicit Registration(MemoryRegion region) : MemoryRegion(std::move(region)) { retained.add(memory.data()); }
  ~Registration() { ended.set_value(); }

  std::atomic<bool> is_deregistered{false};
  std::promise<void> ended;
  platform::RetainedMemory retained;  // against an early hcclMemFree
};
using RegionRef = std::shared_ptr<Registration>;

// Regions of this process's own memory, without keys or rights. Throws for any that is not all mapped.
std::vector<MemoryRegion> probe_host_memory(std::span<const std::span<std::byte>> memories);

// The memory regions that peers can access, and that local transfers can use, by key. A key plays the part of an rkey
// in verbs. Any thread may use it.
class Registry {
 public:
  void add(std::span<const MemoryRegion> regions);
  // No new RegionRef is given from now on. The future is ready once the last one has gone.
  std::shared_future<void> deregister(Key key);

  // Checks a peer's access up to byte `end`. What it throws goes to the peer.
  RegionRef grant(Key key, uint64_t end, Access access) const;
  // These are for this process, and give null if there is none.
  RegionRef find(Key key) const;
  RegionRef covering(std::span<const std::byte> memory, bool is_written) const;

 private:
  mutable Mutex mutex_;
  std::map<Key, RegionRef> by_key_ GUARDED_BY(mutex_);
  std::multimap<const std::byte*, Key> by_address_ GUARDED_BY(mutex_);
};

}  // namespace hccl::rma
