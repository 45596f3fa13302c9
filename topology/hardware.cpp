#include "topology/hardware.h"

#include <fmt/core.h>
#include <hwloc.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>

#include "base/process.h"

namespace hccl::topology {
namespace {

using Component = Hardware::Component;

bool is_nic(hwloc_obj_t object) {
  if (object->type != HWLOC_OBJ_OS_DEVICE || !object->name) return false;
  return object->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK || object->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
}

std::string cpu_list(hwloc_obj_t object) {
  std::string list(static_cast<size_t>(std::max(0, hwloc_bitmap_list_snprintf(nullptr, 0, object->cpuset))), '\0');
  hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, object->cpuset);
  return list;
}

std::string number_of(hwloc_obj_t object) {
  return std::to_string(object->os_index == HWLOC_UNKNOWN_INDEX ? object->logical_index : object->os_index);
}

Component on_pcie(std::string_view kind, const hwloc_obj_attr_u::hwloc_pcidev_attr_s& device) {
  return {.kind = kind,
          .name = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", device.domain, device.bus, device.dev, device.func),
          .bytes_per_ns = device.linkspeed};
}

// Gives nothing for an object that does not affect communication.
std::optional<Component> component_for(hwloc_obj_t object, int cache_level) {
  if (is_nic(object)) {
    return Component{object->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK ? "interface" : "rdma", object->name};
  }
  if (object->type == cache_level) {
    return Component{"cache", fmt::format("L{}", object->attr->cache.depth), cpu_list(object),
                     object->attr->cache.size};
  }
  switch (object->type) {
    case HWLOC_OBJ_PACKAGE: return Component{"package", number_of(object), cpu_list(object)};
    case HWLOC_OBJ_NUMANODE:
      return Component{"numa", number_of(object), cpu_list(object), object->attr->numanode.local_memory};
    case HWLOC_OBJ_PCI_DEVICE: return on_pcie("pci", object->attr->pcidev);
    case HWLOC_OBJ_BRIDGE:
      if (object->attr->bridge.upstream_type != HWLOC_OBJ_BRIDGE_PCI) return std::nullopt;
      return on_pcie("bridge", object->attr->bridge.upstream.pci);
    default: return std::nullopt;
  }
}

void add(const Hardware& host, hwloc_obj_t object, int cache_level, std::vector<Component>& siblings) {
  std::vector<Component> parts;
  for (hwloc_obj_t child = object->memory_first_child; child; child = child->next_sibling) {
    add(host, child, cache_level, parts);
  }
  // hwloc puts a NUMA node beside the caches and devices that are local to it. People draw it around them.
  std::vector<Component>& local = parts.empty() ? parts : parts.front().parts;
  for (hwloc_obj_t first : {object->first_child, object->io_first_child}) {
    for (hwloc_obj_t child = first; child; child = child->next_sibling) add(host, child, cache_level, local);
  }

  std::optional<Component> component = component_for(object, cache_level);
  if (!component) {
    std::ranges::move(parts, std::back_inserter(siblings));
  } else if (!parts.empty() || is_nic(object) || hwloc_obj_type_is_io(object->type) == 0) {
    if (object->type == HWLOC_OBJ_NUMANODE) component->nearest_nics = host.nearest_nics(to_cpus(object->cpuset));
    component->parts = std::move(parts);
    siblings.push_back(std::move(*component));
  }
}

}  // namespace

Hardware::Distance Hardware::distance_to(const std::string& nic, const CpuSet& cpus) const {
  hwloc_topology_t topology = topology_.get();
  const std::string name = nic.substr(0, nic.find(':'));
  for (hwloc_obj_t device = hwloc_get_next_osdev(topology, nullptr); device; device = device->next_cousin) {
    if (!is_nic(device) || name != device->name) continue;
    hwloc_obj_t home = hwloc_get_non_io_ancestor_obj(topology, device);
    if ((to_cpus(home->cpuset) & cpus).any()) return Distance::kLocal;
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, home);
    return package && (to_cpus(package->cpuset) & cpus).any() ? Distance::kSamePackage : Distance::kOtherPackage;
  }
  return Distance::kUnknown;
}

std::vector<std::string> Hardware::nearest_nics(const CpuSet& cpus) const {
  std::map<Distance, std::vector<std::string>> nics;
  for (hwloc_obj_t device = hwloc_get_next_osdev(topology_.get(), nullptr); device; device = device->next_cousin) {
    if (is_nic(device)) nics[distance_to(device->name, cpus)].emplace_back(device->name);
  }
  return nics.empty() ? std::vector<std::string>() : nics.begin()->second;
}

Component Hardware::describe() const {
  hwloc_obj_t root = hwloc_get_root_obj(topology_.get());
  Component host{"host", host_name(), cpu_list(root)};
  add(*this, root, last_cache_level(topology_.get()), host.parts);
  return host;
}

}  // namespace hccl::topology
