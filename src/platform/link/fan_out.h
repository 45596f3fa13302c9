#pragma once

#include <vector>

#include "platform/link/link.h"

namespace hccl::platform {

// Gives each message to several outlets: the fan-out of links that have none of their own.
class FanOutOutlet final : public Outlet {
 public:
  explicit FanOutOutlet(std::span<Outlet* const> outlets);

  std::byte* reserve(size_t bytes) noexcept override;
  ZeroCopy try_zero_copy(std::span<const std::byte> memory, PayloadHint hint) noexcept override;
  void commit(Label label) noexcept override;
  Progress flush() noexcept override;
  bool progress() noexcept override { return progress_each(branches_); }
  void abandon() noexcept override {
    for (const Branch& branch : branches_) branch->abandon();
  }
  int awaited_peer() const noexcept override { return awaited_->awaited_peer(); }

 private:
  struct Branch {
    Outlet* operator->() const { return outlet; }

    Outlet* outlet;
    std::byte* slot = nullptr;  // null if it has accepted a zero-copy send
  };

  std::vector<Branch> branches_;
  const Outlet* awaited_;
  std::span<const std::byte> message_;
};

}  // namespace hccl::platform
