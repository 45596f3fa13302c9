#pragma once

#include "platform/link/path.h"
#include "verbs/inlet.h"
#include "verbs/outlet.h"

namespace hccl::verbs {

// A Connection with its inlet and outlet, as a FailoverLink uses them.
class VerbsPath final : public platform::Path {
 public:
  VerbsPath(int peer, Connection connection, MrTable& mr_table)
      : connection_(std::move(connection)), inlet_(connection_, mr_table), outlet_(peer, connection_, mr_table) {}

  platform::Inlet& inlet() override { return inlet_; }
  platform::Outlet& outlet() override { return outlet_; }
  size_t undelivered() const noexcept override { return outlet_.unflushed(); }
  std::optional<std::string> find_error(Time now) override;
  std::optional<std::string> fatal_error() const override;
  void close() noexcept override;
  size_t rails() const noexcept override { return connection_.rails().size(); }

  bool is_quiescent() noexcept override;
  void arm() noexcept override;
  void cancel_zero_copy() noexcept override;
  bool may_still_deliver() noexcept override { return connection_.may_still_acknowledge(Clock::now()); }
  void tick(Time now) override { connection_.update_rail_weights(now); }

 private:
  static_assert(kWindow <= kMaxUndelivered);

  Connection connection_;
  VerbsInlet inlet_;
  VerbsOutlet outlet_;
};

}  // namespace hccl::verbs
