#include "platform/cuda/backlog.h"

#include <algorithm>
#include <functional>

namespace hccl::cuda {
namespace {

bool overwrites(const Copy& copy, const std::byte* memory, size_t bytes) {
  return std::less<>()(copy.target, memory + bytes) && std::less<>()(memory, copy.target + copy.bytes);
}

bool are_independent(const Copy& a, const Copy& b) {
  return !overwrites(a, b.target, b.bytes) && !overwrites(a, b.source, b.bytes) && !overwrites(b, a.source, a.bytes);
}

}  // namespace

bool Backlog::add(const Copy& copy) noexcept {
  const auto may_run_beside = [&](const Copy& earlier) { return are_independent(earlier, copy); };
  if (copies_.count == Copies::kMost) return false;
  if (!std::ranges::all_of(std::span(copies_.list, copies_.count), may_run_beside)) return false;
  copies_.list[copies_.count++] = copy;
  return true;
}

bool Backlog::add_signal(Address word, uint32_t value) noexcept {
  const std::span<StreamWrite> earlier = signals();
  if (const auto same = std::ranges::find(earlier, word, &StreamWrite::address); same != earlier.end()) {
    same->value = value;
    return true;
  }
  if (signal_count_ == signals_.size()) return false;
  signals_[signal_count_++] = {.address = word, .value = value};
  return true;
}

}  // namespace hccl::cuda
