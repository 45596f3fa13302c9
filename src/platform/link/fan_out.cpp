#include "platform/link/fan_out.h"

#include <cstring>

namespace hccl::platform {

FanOutOutlet::FanOutOutlet(std::span<Outlet* const> outlets) : awaited_(outlets.front()) {
  for (Outlet* outlet : outlets) branches_.push_back({outlet});
}

std::byte* FanOutOutlet::reserve(size_t bytes) noexcept {
  for (Branch& branch : branches_) {
    awaited_ = branch.outlet;
    branch.slot = branch.outlet->reserve(bytes);
    if (!branch.slot) return nullptr;
  }
  message_ = {branches_.front().slot, bytes};
  return branches_.front().slot;
}

Outlet::ZeroCopy FanOutOutlet::try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept {
  bool is_zero_copy = false;
  for (Branch& branch : branches_) {
    awaited_ = branch.outlet;
    const ZeroCopy answer = branch.outlet->try_zero_copy(memory, hint);
    is_zero_copy |= answer == ZeroCopy::kAccepted;
    branch.slot = answer == ZeroCopy::kRefused ? branch.outlet->reserve(memory.size()) : nullptr;
    if (answer != ZeroCopy::kAccepted && !branch.slot) return ZeroCopy::kFull;
  }
  message_ = memory;
  return is_zero_copy ? ZeroCopy::kAccepted : ZeroCopy::kRefused;
}

void FanOutOutlet::commit(Label label) noexcept {
  for (const Branch& branch : branches_) {
    if (branch.slot && branch.slot != message_.data()) std::memcpy(branch.slot, message_.data(), message_.size());
    branch.outlet->commit(label);
  }
}

Progress FanOutOutlet::flush() noexcept {
  return flush_each(branches_, [&](const Branch& late) { awaited_ = late.outlet; });
}

}  // namespace hccl::platform
