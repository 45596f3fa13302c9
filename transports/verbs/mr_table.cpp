#include "verbs/mr_table.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <utility>

namespace hccl::verbs {
namespace {

bool contains(std::span<const std::byte> whole, std::span<const std::byte> part) {
  return std::less_equal()(whole.data(), part.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

}  // namespace

void MrTable::add(std::span<const std::byte> buffer, Access access) noexcept {
  try {
    if (buffer.size() >= kMinBufferBytes && library().is_fork_safe) entries_.push_back({buffer, access});
  } catch (...) {
    // Its messages are copied.
  }
}

// Of equal entries the last one is removed, because find_or_register() registers the first.
void MrTable::remove(std::span<const std::byte> buffer, Access access) noexcept {
  const auto last = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return entry.access == access && entry.buffer.data() == buffer.data() && entry.buffer.size() == buffer.size();
  });
  if (last != entries_.rend()) entries_.erase(std::next(last).base());
}

void MrTable::register_with(const Port& port, Entry& entry) {
  if (!entry.region) entry.region = std::make_shared<MemoryRegion>();
  OwnedRegistration& registration = entry.region->registrations_[port.hca.get()];
  if (registration) return;
  const int access = IBV_ACCESS_REMOTE_READ | (entry.access == Access::kWrite ? IBV_ACCESS_LOCAL_WRITE : 0);
  const std::span buffer = entry.buffer;
  registration.reset(
      library().reg_mr(port.hca->domain(), const_cast<std::byte*>(buffer.data()), buffer.size(), access));
  if (!registration) throw pinning_error("register a buffer", buffer.size(), errno);
}

void MrTable::register_permanently(std::span<std::byte> buffer, std::span<const Port> ports) {
  Entry entry{buffer, Access::kWrite};
  for (const Port& port : ports) register_with(port, entry);
  entries_.push_back(std::move(entry));
}

std::shared_ptr<const MemoryRegion> MrTable::find_or_register(std::span<const std::byte> memory, Access access,
                                                              const Rails& rails) noexcept {
  // A call in place has its input in its output, and one registration serves both.
  const auto cost = [](const Entry& entry) { return std::pair(entry.access != Access::kWrite, entry.buffer.size()); };
  Entry* best = nullptr;
  for (Entry& entry : entries_) {
    if (entry.access < access || !contains(entry.buffer, memory)) continue;
    if (!best || cost(entry) < cost(*best)) best = &entry;
  }
  if (!best || best->has_failed) return nullptr;
  try {
    for (const auto& rail : rails) register_with(rail->port(), *best);
    return best->region;
  } catch (...) {
    best->has_failed = true;
    best->region.reset();
    if (!has_reported_failure_) {
      has_reported_failure_ = true;
      log(LogLevel::kWarn, "copying where RDMA would need no copy: {}", current_error().what());
    }
    return nullptr;
  }
}

}  // namespace hccl::verbs
