#include "algorithms/custom/inference.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "algorithms/schedule/scratch_map.h"
#include "base/arithmetic.h"

namespace hccl::algo {
namespace {

// A send and its matching receive.
struct MatchedMessage {
  const Step* sender;
  Source* source;
};

// Links are FIFOs, so messages match in order. The verifier reports those that stay unmatched.
std::vector<MatchedMessage> match_messages(std::span<Schedule> schedules) {
  std::map<std::pair<int, int>, std::deque<const Step*>> sent;
  for (int rank = 0; const Schedule& schedule : schedules) {
    for (const Step& step : schedule.steps) {
      for (const int peer : step.to) sent[{rank, peer}].push_back(&step);
    }
    ++rank;
  }
  std::vector<MatchedMessage> messages;
  for (int rank = 0; Schedule & schedule : schedules) {
    for (Step& step : schedule.steps) {
      for (Source& source : step.from) {
        std::deque<const Step*>& link = sent[{source.peer, rank}];
        if (link.empty()) continue;
        messages.push_back({link.front(), &source});
        link.pop_front();
      }
    }
    ++rank;
  }
  return messages;
}

bool holds_for_all_steps(std::span<const Schedule> schedules, const auto& predicate) {
  return std::ranges::all_of(schedules,
                             [&](const Schedule& schedule) { return std::ranges::all_of(schedule.steps, predicate); });
}

// Slices shrink with the bundle size, and each piece in scratch takes a slice. So however finely the data is cut,
// scratch needs no more memory than a few whole messages from each rank would.
size_t bundle_that_bounds_scratch(const Schedule& schedule, Collective collective, size_t ranks) {
  const size_t staging_slots = output_staging_slots(schedule, collective);
  return divide_up(ScratchMap(schedule).slots() + staging_slots, std::max<size_t>(16, 4 * ranks));
}

}  // namespace

void infer_bundle_and_kinds(std::span<Schedule> schedules, Collective collective) {
  size_t bundle = 1;
  for (const Schedule& schedule : schedules) {
    for (const Step& step : schedule.steps) bundle = std::max(bundle, step.to.empty() ? 0 : step.parts.size());
    bundle = std::max(bundle, bundle_that_bounds_scratch(schedule, collective, schedules.size()));
  }
  for (Schedule& schedule : schedules) schedule.bundle = static_cast<int>(bundle);
  if (!info(collective).reduces) return;

  // A forwarding step sends the kind that it received, so a chain of such steps needs several passes to converge.
  const std::vector<MatchedMessage> messages = match_messages(schedules);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (const auto& [sender, source] : messages) {
      const ValueKind kind = produced_kind(*sender);
      has_changed |= source->kind != kind;
      source->kind = kind;
    }
  }
}

bool sums_in_rank_order(std::span<const Schedule> schedules) {
  return holds_for_all_steps(schedules, [&](const Step& step) {
    const size_t operands = step.from.size() + (step.parts.front().read == Buffer::kNone ? 0 : 1);
    // Operands are added in the order of their senders, so an input that was passed on would be out of place.
    return operands == schedules.size() ||
           (operands == 1 && (step.from.empty() || step.from.front().kind == ValueKind::kResult));
  });
}

bool relays_pieces(std::span<const Schedule> all_to_all) {
  return !holds_for_all_steps(all_to_all, [](const Step& step) {
    const auto& [piece, read, write] = step.parts.front();
    if (step.parts.size() > 1 || step.from.size() + step.to.size() > 1) return false;
    if (!step.to.empty()) return read == Buffer::kInput && write == Buffer::kNone && piece == step.to.front();
    return write == Buffer::kOutput && (step.from.empty() ? read == Buffer::kInput : piece == step.from.front().peer);
  });
}

}  // namespace hccl::algo
