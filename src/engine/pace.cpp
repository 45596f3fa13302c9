#include "engine/pace.h"

namespace hccl {

void Pace::start(Context& context, const Call& call, bool is_critical, Cursor& cursor) noexcept {
  constexpr double kThreadBytesPerNs = 2;  // on the slow side, so that no turn is lost
  const Plan& plan = cursor.plan();
  standing_ = &context.resources().standing;
  const bool is_networked = plan.abilities.queues_messages && context.tuner().machine().graph->uses_network();
  if (context.queued == 0 && !(is_networked && standing_->is_contested())) return;

  size_t bytes_for_an_element = 0;
  for (const PlanStep& step : plan.steps) {
    const size_t copies = !is_networked ? 1 : step.sends_over_network ? step.to.size() : 0;
    bytes_for_an_element += copies * step.parts.size() * step.width;
  }
  arbiter_ = is_networked ? &standing_->network() : &standing_->progress_thread();
  priority_ = is_critical ? Priority::kCritical : standing_->priority();
  slice_bytes_ = bytes_for_an_element * plan.first_slice_length(call.count);
  const double speed = is_networked ? standing_->network_bytes_per_ns() : kThreadBytesPerNs;
  slice_time_ = from_seconds(static_cast<double>(slice_bytes_) / speed / 1e9);
  cursor.go_slice_by_slice();
}

bool Pace::take_turn(Cursor& cursor) {
  if (slice_bytes_ > 0 && standing_->is_contested()) {
    if (!arbiter_->admit(priority_, slice_bytes_, slice_time_, Clock::now())) return false;
    has_claimed_ = true;
  }
  cursor.allow_slice();
  return true;
}

void Pace::end() noexcept {
  if (std::exchange(has_claimed_, false)) arbiter_->release(priority_);
  is_giving_way_ = false;
}

}  // namespace hccl
