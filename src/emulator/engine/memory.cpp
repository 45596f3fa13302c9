#include "emulator/engine/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <utility>

#include "base/arithmetic.h"

namespace hccl::emulator {
namespace {

constexpr size_t kGuardBytes = 64 << 10;  // a multiple of every page size
constexpr size_t kMaxPoisonedBytes = 256 << 10;
constexpr int kPoisonByte = 0xdb;

size_t in_whole_guards(size_t bytes) { return round_up(bytes, kGuardBytes); }

using Regions = std::map<uintptr_t, std::shared_ptr<Region>>;
Regions& regions() { return immortal<Regions>(); }

// All device memory of the process is in one sparse file without a name, so it costs one descriptor and outlives no
// process that maps it. No offset is used twice. Each allocation is preceded by its stamp, a word by which an importing
// process checks that its IPC handle is still valid.
struct MemoryFile {
  int descriptor = -1;
  off_t size = 0;

  off_t extend(size_t bytes) {
    if (descriptor < 0) descriptor = memfd_create("hccl-emulator", MFD_CLOEXEC);
    const off_t start = size + static_cast<off_t>(kGuardBytes);
    const off_t end = start + static_cast<off_t>(in_whole_guards(bytes));
    require(descriptor >= 0 && ftruncate(descriptor, end) == 0, kOutOfMemory);
    size = end;
    return start;
  }

  void discard(off_t start, size_t bytes) const {
    (void)fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start - static_cast<off_t>(kGuardBytes),
                    static_cast<off_t>(kGuardBytes + in_whole_guards(bytes)));
  }
};

off_t stamp_offset(off_t start) { return start - static_cast<off_t>(sizeof(uint64_t)); }

struct OpenFile {
  int descriptor;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
};

std::shared_ptr<Region> make_region(Device& device, Region::Kind kind, size_t bytes) {
  auto region = std::make_shared<Region>();
  region->kind = kind;
  region->device = &device;
  region->bytes = bytes;
  return region;
}

// Gives the region addresses between two guards, and contents: those of a file, or private ones if that is -1.
void map_region(Region& region, int file) {
  constexpr int kOpen = PROT_READ | PROT_WRITE;
  const int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  region.addresses = Pages(in_whole_guards(region.bytes) + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
  std::byte* const start = region.addresses.data() + kGuardBytes;
  region.address = reinterpret_cast<uintptr_t>(start);
  if (file >= 0 && machine().is_strict) {
    region.alias = Pages(region.bytes, kOpen, flags, file, region.offset);
    region.contents = region.alias.data();
  } else {
    require(mmap(start, region.bytes, kOpen, flags | MAP_FIXED, file, region.offset) == start, kOutOfMemory);
    region.contents = start;
  }
}

bool is_mapped_by(const Region& region, uintptr_t address) {
  return region.addresses.data() && address + kGuardBytes >= region.address &&
         address < region.address + in_whole_guards(region.bytes) + kGuardBytes;
}

// Whether the range overlaps a region, or starts in a guard.
bool touches_region(uintptr_t address, size_t bytes) {
  const auto above = regions().upper_bound(address);
  if (above != regions().end() && (above->first - address < bytes || is_mapped_by(*above->second, address))) {
    return true;
  }
  if (above == regions().begin()) return false;
  const Region& below = *std::prev(above)->second;
  return address - below.address < below.bytes || is_mapped_by(below, address);
}

std::byte* as_bytes(uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

bool is_mapped(uintptr_t address, size_t bytes) {
  const size_t lead = address % static_cast<size_t>(getpagesize());
  return address + bytes > address && msync(as_bytes(address - lead), lead + bytes, MS_ASYNC) == 0;
}

}  // namespace

Pages::Pages(size_t bytes, int protection, int flags, int file, off_t offset) : bytes_(bytes) {
  void* const start = mmap(nullptr, bytes, protection, flags | MAP_NORESERVE, file, offset);
  require(start != MAP_FAILED, kOutOfMemory);
  data_ = static_cast<std::byte*>(start);
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Pages::~Pages() {
  if (data_) munmap(data_, bytes_);
}

bool Region::is_reachable_from(const Device& user) const {
  if (kind == Kind::kDevice) return device == &user || user.enabled_peers.contains(device);
  return kind != Kind::kImported || device == &user;
}

uintptr_t allocate(Device& device, Region::Kind kind, size_t bytes) {
  const bool is_on_device = kind == Region::Kind::kDevice;
  require(bytes != 0);
  require(bytes <= (is_on_device ? Device::kMemoryBytes - device.allocated_bytes : SIZE_MAX / 2), kOutOfMemory);
  const auto region = make_region(device, kind, bytes);
  auto& file = immortal<MemoryFile>();
  if (is_on_device) region->offset = file.extend(bytes);
  map_region(*region, is_on_device ? file.descriptor : -1);
  std::memset(region->contents, kPoisonByte, std::min(bytes, kMaxPoisonedBytes));
  regions()[region->address] = region;
  if (is_on_device) device.allocated_bytes += bytes;
  return region->address;
}

void register_host(Device& device, uintptr_t address, size_t bytes) {
  require(is_mapped(address, bytes));
  if (const auto known = region_at(address)) require(known->kind == Region::Kind::kRegistered);
  require(!touches_region(address, bytes), kAlreadyRegistered);
  const auto region = make_region(device, Region::Kind::kRegistered, bytes);
  region->address = address;
  region->contents = as_bytes(address);
  regions()[address] = region;
}

void release(Region& region) {
  if (region.is_released) return;
  region.is_released = true;
  if (region.kind == Region::Kind::kDevice) {
    immortal<MemoryFile>().discard(region.offset, region.bytes);
    region.device->allocated_bytes -= region.bytes;
  }
  regions().erase(uintptr_t{region.address});
}

void release_all_of(const Device& device) {
  for (const auto& [address, region] : Regions(regions())) {
    if (region->device == &device) release(*region);
  }
}

std::shared_ptr<Region> region_at(uintptr_t address) {
  const auto above = regions().upper_bound(address);
  if (above == regions().begin()) return nullptr;
  const auto& region = std::prev(above)->second;
  return address - region->address < region->bytes ? region : nullptr;
}

Span span_at(uintptr_t address, size_t bytes) {
  if (const auto region = region_at(address)) {
    const size_t skipped = address - region->address;
    require(bytes <= region->bytes - skipped);
    return {region, region->contents + skipped};
  }
  require(!touches_region(address, bytes) && is_mapped(address, bytes));
  return {nullptr, as_bytes(address)};
}

Span span_for_kernel(const Device& device, const void* pointer, size_t bytes, size_t alignment) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  std::shared_ptr<Region> region = region_at(address);
  const auto fault = [&](Code code, const char* problem) {
    std::ostringstream text;
    text << "a kernel on device " << device.ordinal << " used " << bytes << " bytes at " << pointer << ", " << problem;
    fail_with_message(code, text.str());
  };
  if (!region) fault(kIllegalAddress, "which is neither device memory nor pinned");
  if (!region->is_reachable_from(device)) fault(kIllegalAddress, "on a device to which it has no peer access");
  const size_t skipped = address - region->address;
  if (bytes > region->bytes - skipped) fault(kIllegalAddress, "which runs past the end of the allocation");
  if (address % alignment != 0) fault(kMisaligned, "which is misaligned");
  std::byte* const data = region->contents + skipped;
  return {std::move(region), data};
}

Export export_region(Region& region) {
  require(region.kind == Region::Kind::kDevice);
  const int file = immortal<MemoryFile>().descriptor;
  if (region.stamp == 0) {
    std::random_device random;
    const uint64_t stamp = uint64_t{random()} << 32 | random() | 1;
    require(pwrite(file, &stamp, sizeof stamp, stamp_offset(region.offset)) == sizeof stamp, kOutOfMemory);
    region.stamp = stamp;
  }
  return {region.stamp, getpid(), file, region.offset, region.bytes, region.device->slot};
}

uintptr_t import_region(Device& device, const Export& exported, bool may_be_peer) {
  require(exported.stamp != 0 && exported.bytes <= Device::kMemoryBytes);
  require(exported.process != getpid(), kInvalidContext);
  require(exported.slot == device.slot || (may_be_peer && machine().has_peer_access), kNoPeerAccess);
  for (const auto& [address, known] : regions()) {
    if (known->stamp != exported.stamp || known->device != &device) continue;
    ++known->opened;
    return address;
  }

  // The stamp is gone if the memory was freed, or if the process id is now another's.
  const std::string path = "/proc/" + std::to_string(exported.process) + "/fd/" + std::to_string(exported.file);
  const OpenFile file{open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
  if (file.descriptor < 0 && errno != ENOENT) {
    fail_with_message(kSystemFailure, "cannot open the exporter's memory, " + path + ": " + std::strerror(errno));
  }
  const auto region = make_region(device, Region::Kind::kImported, exported.bytes);
  region->offset = exported.offset;
  require(pread(file.descriptor, &region->stamp, sizeof region->stamp, stamp_offset(exported.offset)) > 0 &&
          region->stamp == exported.stamp);
  map_region(*region, file.descriptor);
  regions()[region->address] = region;
  return region->address;
}

}  // namespace hccl::emulator
