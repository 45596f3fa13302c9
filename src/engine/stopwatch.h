#pragma once

#include "engine/context.h"

namespace hccl {

// Tells the meter and the journal of one operation. Waits are timed whole, and the work between them by sampling.
class Stopwatch {
 public:
  void start(Context& context, size_t bytes) noexcept;
  // For a call that has been timed since `started`.
  void start_at(Time started) noexcept {
    started_ = started;
    weight_ = 1;
  }
  void set_plan(Plan& plan) noexcept { plan_ = &plan; }

  // Around each look for work.
  void before_look(Meter& meter) noexcept {
    if (fruitless_looks_ >= kUntimedLooks) note_waiting(meter);
  }
  void after_fruitless_look(int peer) noexcept {
    fruitless_looks_ = std::min(fruitless_looks_, kUntimedLooks + 1) + 1;
    peer_ = peer;
  }
  void after_progress() noexcept { fruitless_looks_ = 0; }

  // `entry` lacks its times and plan.
  void stop(Context& context, Journal::Entry entry) noexcept;

 private:
  // A wait that ends as soon as this is not worth a look at the clock.
  static constexpr unsigned kUntimedLooks = 2;

  Meter::Tally& tally_in(Meter& meter) const noexcept { return plan_ ? plan_->tally : meter.planless(); }
  void note_waiting(Meter& meter) noexcept;

  Plan* plan_ = nullptr;
  unsigned weight_ = 0;
  unsigned fruitless_looks_ = 0;
  int peer_ = 0;
  int longest_awaited_ = 0;
  Time started_;
  Time idle_since_;
  Time last_look_;
  Duration waited_{};
  Duration longest_wait_{};
};

}  // namespace hccl
