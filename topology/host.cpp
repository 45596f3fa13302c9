#include "topology/host.h"

#include <hwloc.h>

#include <climits>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/mutex.h"
#include "base/process.h"

namespace hccl::topology {
namespace {

// The smallest object of a type that has some of `cpus`, unless it lacks others.
hwloc_obj_t holder_of(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_const_cpuset_t cpus) {
  hwloc_obj_t smallest = nullptr;
  for (hwloc_obj_t object = hwloc_get_next_obj_by_type(topology, type, nullptr); object; object = object->next_cousin) {
    if (hwloc_bitmap_intersects(object->cpuset, cpus) == 0) continue;
    if (!smallest || hwloc_bitmap_weight(object->cpuset) < hwloc_bitmap_weight(smallest->cpuset)) smallest = object;
  }
  return smallest && hwloc_bitmap_isincluded(cpus, smallest->cpuset) != 0 ? smallest : nullptr;
}

hwloc_obj_t first_of(hwloc_topology_t topology, const CpuSet& cpus) {
  return hwloc_get_pu_obj_by_os_index(topology, static_cast<unsigned>(hwloc_bitmap_first(to_bitmap(cpus).get())));
}

}  // namespace

Host::Host() : topology_(load_topology(IoDevices::kWithout)) {}

const Host& Host::here() {
  struct Once {
    Mutex mutex;
    std::optional<Host> host GUARDED_BY(mutex);
  };
  auto& once = process_local<Once>();
  const LockGuard lock(once.mutex);
  return once.host ? *once.host : once.host.emplace();
}

Host::Cache Host::last_level_cache(const CpuSet& cpus) const {
  constexpr size_t kWhenUnknown = 16 << 20;
  Cache cache{kWhenUnknown, CpuSet().set()};
  for (hwloc_obj_t object = first_of(topology_.get(), cpus); object; object = object->parent) {
    if (hwloc_obj_type_is_dcache(object->type) != 0 && object->attr->cache.size > 0) {
      cache = {object->attr->cache.size, to_cpus(object->cpuset)};
    }
  }
  return cache;
}

size_t Host::core_cache_bytes(const CpuSet& cpus) const {
  for (hwloc_obj_t object = first_of(topology_.get(), cpus); object; object = object->parent) {
    if (object->type == HWLOC_OBJ_L2CACHE) return object->attr->cache.size;
  }
  return 0;
}

// hwloc's own numbering skips what a cgroup hides, so it would differ between the ranks of one host.
CpuLocation Host::position_of(const CpuSet& cpus) const {
  hwloc_topology_t topology = topology_.get();
  const Bitmap usable = to_bitmap(cpus & to_cpus(hwloc_topology_get_topology_cpuset(topology)));
  const auto number_of = [&](hwloc_obj_type_t type) {
    hwloc_obj_t holder = holder_of(topology, type, usable.get());
    if (!holder) return -1;
    const bool has_number = holder->os_index != HWLOC_UNKNOWN_INDEX && hwloc_obj_type_is_cache(type) == 0;
    return has_number ? static_cast<int>(holder->os_index) : hwloc_bitmap_first(holder->complete_cpuset);
  };
  return {number_of(HWLOC_OBJ_PACKAGE), number_of(HWLOC_OBJ_NUMANODE),
          number_of(static_cast<hwloc_obj_type_t>(last_cache_level(topology)))};
}

int Host::distance_to(const std::string& nic, const CpuSet& cpus) const {
  if (hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_NUMANODE) < 2) return 0;
  std::call_once(has_hardware_, [&] { hardware_.emplace(); });
  return static_cast<int>(hardware_->distance_to(nic, cpus));
}

void Host::place_near(std::span<std::byte> memory, const CpuSet& cpus) const {
  if (hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_NUMANODE) < 2) return;
  // Without HWLOC_MEMBIND_STRICT this is a preference. Containers may forbid it, and then first touch decides.
  hwloc_set_area_membind(topology_.get(), memory.data(), memory.size(), to_bitmap(cpus).get(), HWLOC_MEMBIND_BIND, 0);
}

std::vector<CpuSet> Host::distribute(const CpuSet& cpus, int ranks) const {
  hwloc_topology_t copy = nullptr;
  check_system(hwloc_topology_dup(&copy, topology_.get()), "copy this host's topology");
  const HwlocTopology allowed(copy);
  check_system(hwloc_topology_restrict(copy, to_bitmap(cpus).get(), 0), "find the allowed CPUs in the topology");

  std::vector<hwloc_cpuset_t> shares(static_cast<size_t>(ranks));
  hwloc_obj_t root = hwloc_get_root_obj(copy);
  hwloc_distrib(copy, &root, 1, shares.data(), static_cast<unsigned>(ranks), INT_MAX, 0);
  std::vector<CpuSet> sets;
  for (hwloc_cpuset_t share : shares) sets.push_back(to_cpus(Bitmap(share).get()));
  return sets;
}

}  // namespace hccl::topology
