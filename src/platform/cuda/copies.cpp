#include "platform/cuda/copies.h"

#include <algorithm>
#include <functional>
#include <span>

namespace hccl::cuda {
namespace {

bool overwrites(const Copy& copy, const std::byte* memory, size_t bytes) {
  return std::less<>()(copy.target, memory + bytes) && std::less<>()(memory, copy.target + copy.bytes);
}

bool are_independent(const Copy& a, const Copy& b) {
  return !overwrites(a, b.target, b.bytes) && !overwrites(a, b.source, b.bytes) && !overwrites(b, a.source, a.bytes);
}

}  // namespace

bool add_copy(Copies& copies, const Copy& copy) noexcept {
  const auto may_run_beside = [&](const Copy& earlier) { return are_independent(earlier, copy); };
  if (copies.count == Copies::kMaxCopies) return false;
  if (!std::ranges::all_of(std::span(copies.list, copies.count), may_run_beside)) return false;
  copies.list[copies.count] = copy;
  ++copies.count;
  return true;
}

}  // namespace hccl::cuda
