#include "topology/host.h"

#include <hwloc.h>

#include <climits>

#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/process.h"

namespace hccl {
namespace {

struct FreeBitmap {
  void operator()(hwloc_bitmap_t bitmap) const noexcept { hwloc_bitmap_free(bitmap); }
};
using Bitmap = std::unique_ptr<hwloc_bitmap_s, FreeBitmap>;

Bitmap to_bitmap(const CpuSet& cpus) {
  Bitmap bitmap(hwloc_bitmap_alloc());
  if (!bitmap) throw std::bad_alloc();
  for (unsigned cpu = 0; cpu < cpus.size(); ++cpu) {
    if (cpus[cpu]) hwloc_bitmap_set(bitmap.get(), cpu);
  }
  return bitmap;
}

CpuSet to_cpus(hwloc_const_bitmap_t bitmap) {
  CpuSet cpus;
  for (unsigned cpu = 0; cpu < cpus.size(); ++cpu) cpus[cpu] = hwloc_bitmap_isset(bitmap, cpu) != 0;
  return cpus;
}

}  // namespace

void Host::Destroy::operator()(hwloc_topology* topology) const noexcept { hwloc_topology_destroy(topology); }

Host::Host() {
  hwloc_topology_t topology = nullptr;
  check_system(hwloc_topology_init(&topology), "start hwloc");
  topology_.reset(topology);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  check_system(hwloc_topology_load(topology), "read this host's topology");
}

const Host& Host::here() {
  struct Once {
    std::mutex mutex;
    std::optional<Host> host;
  };
  auto& once = process_local<Once>();
  const std::lock_guard lock(once.mutex);
  return once.host ? *once.host : once.host.emplace();
}

Host::Cache Host::last_level_cache(const CpuSet& cpus) const {
  constexpr size_t kWhenUnknown = 16 << 20;
  Cache cache{kWhenUnknown, CpuSet().set()};
  const auto first = static_cast<unsigned>(hwloc_bitmap_first(to_bitmap(cpus).get()));
  for (hwloc_obj_t object = hwloc_get_pu_obj_by_os_index(topology_.get(), first); object; object = object->parent) {
    if (hwloc_obj_type_is_dcache(object->type) != 0 && object->attr->cache.size > 0) {
      cache = {object->attr->cache.size, to_cpus(object->cpuset)};
    }
  }
  return cache;
}

Position Host::position_of(const CpuSet& /*cpus*/) const { return {}; }

int Host::distance_to(const std::string& /*nic*/, const CpuSet& /*cpus*/) const { return 0; }

void Host::place_near(std::span<std::byte> memory, const CpuSet& cpus) const {
  if (hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_NUMANODE) < 2) return;
  // Without HWLOC_MEMBIND_STRICT this is a preference. Containers may forbid it, and then first touch decides.
  hwloc_set_area_membind(topology_.get(), memory.data(), memory.size(), to_bitmap(cpus).get(), HWLOC_MEMBIND_BIND, 0);
}

std::vector<CpuSet> Host::distribute(const CpuSet& cpus, int ranks) const {
  hwloc_topology_t copy = nullptr;
  check_system(hwloc_topology_dup(&copy, topology_.get()), "copy this host's topology");
  const std::unique_ptr<hwloc_topology, Destroy> allowed(copy);
  check_system(hwloc_topology_restrict(copy, to_bitmap(cpus).get(), 0), "find the allowed CPUs in the topology");

  std::vector<hwloc_cpuset_t> shares(static_cast<size_t>(ranks));
  hwloc_obj_t root = hwloc_get_root_obj(copy);
  hwloc_distrib(copy, &root, 1, shares.data(), static_cast<unsigned>(ranks), INT_MAX, 0);
  std::vector<CpuSet> sets;
  for (hwloc_cpuset_t share : shares) sets.push_back(to_cpus(Bitmap(share).get()));
  return sets;
}

}  // namespace hccl
