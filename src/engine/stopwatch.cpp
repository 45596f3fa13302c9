#include "engine/stopwatch.h"

namespace hccl {

void Stopwatch::start(Context& context, size_t bytes) noexcept {
  if (weight_ > 0) return;
  weight_ = context.weight_of_next_call(bytes);
  if (weight_ > 0) started_ = Clock::now();
}

void Stopwatch::note_waiting(Meter& meter) noexcept {
  const Time now = Clock::now();
  if (fruitless_looks_ == kUntimedLooks) idle_since_ = last_look_ = now;
  const Duration time = now - std::exchange(last_look_, now);
  waited_ += time;
  tally_in(meter).waiting_ns.add(time);
  meter.blame_of(peer_).waiting_ns.add(time);
  if (now - idle_since_ <= longest_wait_) return;
  longest_wait_ = now - idle_since_;
  longest_awaited_ = peer_;
}

void Stopwatch::stop(Context& context, Journal::Entry entry) noexcept {
  Meter::Tally& tally = tally_in(context.meter());
  if (entry.has_failed) {
    context.meter().blame_of(entry.awaited).errors.add(entry.calls);
  } else {
    tally.calls.add(entry.calls);
    tally.bytes.add(entry.bytes);
    if (entry.calls > 1) tally.packed_calls.add(entry.calls);
  }
  if (weight_ == 0) return;
  entry.start = started_;
  entry.end = Clock::now();
  tally.working_ns.add((entry.end - started_ - waited_) * weight_);
  // A plan that is still connecting changes under a reader.
  if (!context.journal().is_on() || !plan_ || !plan_->connected) return;
  entry.plan = plan_;
  entry.waited = waited_;
  entry.awaited = longest_awaited_;
  context.journal().add(entry);
}

}  // namespace hccl
