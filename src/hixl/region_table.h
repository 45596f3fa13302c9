#pragma once

#include "base/mutex.h"
#include "hixl/kv_arrivals.h"
#include "platform/device/backend.h"

namespace hccl::hixl {

using rma::Key;

// An endpoint's memory regions and KV caches, by key and by name. Any thread may use it.
class RegionTable {
 public:
  // A registration, or a cache. Its buffers' keys follow each other.
  struct Entry {
    std::string name{};  // may be empty
    std::optional<KvLayout> layout{};
    std::shared_ptr<KvArrivals> arrivals{};
    Key key = 0;
    size_t buffers = 0;
    size_t bytes = 0;  // of each
  };

  explicit RegionTable(int device);

  const rma::Registry& registry() const { return registry_; }

  // Fills in the rest of `entry`.
  Entry add(Entry entry, std::span<const std::span<std::byte>> buffers, unsigned rights);
  // Gives the futures of Registry::deregister(), one for each buffer.
  std::vector<std::shared_future<void>> remove(Key key, bool is_cache);

  Entry find(std::string_view name, bool is_cache) const;
  std::shared_ptr<KvArrivals> arrivals_of(Key key) const;
  void visit_caches(const std::function<void(KvArrivals&)>& visit) const;

 private:
  std::vector<rma::MemoryRegion> probe_regions(std::span<const std::span<std::byte>> buffers) const;
  bool is_on_device(const std::byte* address) const;

  std::unique_ptr<platform::DeviceAddressSpace> device_memory_;  // null on the host
  rma::Registry registry_;
  mutable Mutex mutex_;
  std::map<Key, Entry> entries_ GUARDED_BY(mutex_);
  std::map<std::string, Key, std::less<>> keys_by_name_ GUARDED_BY(mutex_);
};

}  // namespace hccl::hixl
