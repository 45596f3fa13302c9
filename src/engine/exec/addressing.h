#pragma once

// Address calculation: where the parts of a step lie in a call's buffers. The executor's steps are templates, compiled
// once for each view.

#include "engine/call/call.h"
#include "engine/exec/plan.h"

namespace hccl::engine {

constexpr bool is_in_scratch(algo::Buffer buffer) {
  return buffer == algo::Buffer::kScratch || buffer == algo::Buffer::kOutputStaging;
}

// The verifier proves that no step writes the input.
inline std::byte* user_buffer(const Call& call, algo::Buffer buffer) {
  return buffer == algo::Buffer::kInput ? const_cast<std::byte*>(call.input) : call.output;
}

// Runs the copy and reduction kernels on host memory, synchronously.
class HostView {
 public:
  HostView(const Plan& plan, const Call& call) : plan_(plan), call_(call) {}

  void copy(std::byte* target, const std::byte* source, size_t bytes, platform::StoreMode store) const {
    plan_.copy(target, source, bytes, store);
  }
  static void reduce(const PlanStep& step, std::byte* target, size_t count, platform::StoreMode store) {
    step.reduce(step.reduction, target, count, store);
  }
  void axpby(std::byte* target, const std::byte* sum, size_t count, platform::StoreMode store) const {
    plan_.axpby(axpby_for(target), target, sum, count, store);
  }

 protected:
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only such calls get an axpby plan
  platform::Axpby axpby_for(const std::byte* target) const { return call_.axpby->from(target - call_.output); }

  const Plan& plan_;
  const Call& call_;
};

// The elements of each piece that an executor works on. A piece may end sooner.
struct Range {
  bool is_whole() const { return end == SIZE_MAX; }

  size_t begin = 0;
  size_t end = SIZE_MAX;
};

// One slice of every piece of any call.
class SlicedView : public HostView {
 public:
  SlicedView(const Plan& plan, const Call& call, std::byte* scratch, Range range = {})
      : HostView(plan, call),
        scratch_(scratch),
        range_(range),
        piece_length_(plan.slicing.piece_length(call.count)),
        total_length_(is_cut_freely(call.collective) ? call.count : SIZE_MAX),
        max_length_(plan.slicing.slice_length()) {}

  size_t count() const { return plan_.slicing.slices_in(std::min(piece_length_, range_.end - range_.begin)); }
  void move_to(size_t index) {
    index_ = index;
    first_ = range_.begin + index * max_length_;
  }
  bool is_first() const { return first_ == 0; }

  static std::span<const algo::Part> parts(const PlanStep& step) { return step.parts; }
  // A result that replaces its input goes to lines that have just been fetched, so non-temporal stores would save
  // nothing.
  platform::StoreMode output_store() const {
    const bool is_non_temporal =
        call_.count >= plan_.min_non_temporal_count && !(call_.in_place && replaces_input(call_.collective));
    return is_non_temporal ? platform::StoreMode::kNonTemporal : platform::StoreMode::kCached;
  }

  size_t piece_length(const algo::Part& part) const {
    const auto piece = static_cast<size_t>(part.piece);
    if (const size_t* counts = pieces(part.read).counts) return counts[piece];
    return std::min(piece_length_, total_length_ - std::min(total_length_, piece * piece_length_));
  }
  // The elements that `step` moves in all slices together.
  size_t step_length(const PlanStep& step) const {
    size_t sum = 0;
    for (const algo::Part& part : step.parts) sum += piece_length(part);
    return sum;
  }
  size_t length(const algo::Part& part) const {
    const size_t end = std::min(piece_length(part), range_.end);
    return std::min(max_length_, end - std::min(end, first_));
  }

  std::byte* address(algo::Buffer buffer, const algo::Part& part) const {
    const auto piece = static_cast<size_t>(part.piece);
    if (is_in_scratch(buffer)) return scratch_ + slot_in(buffer, part.piece) * plan_.scratch_stride;
    const size_t* offsets = pieces(buffer).offsets;
    return user_buffer(call_, buffer) +
           (offsets ? offsets[piece] * plan_.element_bytes : piece * piece_length_ * plan_.piece_stride(buffer)) +
           first_ * plan_.element_bytes;
  }

 private:
  size_t slot_in(algo::Buffer buffer, int piece) const {
    return buffer == algo::Buffer::kScratch ? plan_.scratch.slot(piece, index_)
                                            : plan_.scratch.slots() + plan_.axpby_staging.slot(piece, index_);
  }
  const Pieces& pieces(algo::Buffer buffer) const {
    return buffer == algo::Buffer::kInput ? call_.input_pieces : call_.output_pieces;
  }

  std::byte* scratch_;
  Range range_;
  size_t piece_length_;
  size_t total_length_;  // pieces are cut off here
  size_t max_length_;
  size_t index_ = 0;
  size_t first_ = range_.begin;
};

// Whether `step` does anything in this call.
inline bool has_work(const Plan& plan, const Call& call, const PlanStep& step) {
  return plan.sends_empty_messages || SlicedView(plan, call, nullptr).step_length(step) > 0;
}

// The whole of a short call, in which each step moves one piece of the call's own count. This is the latency path.
class SingleSliceView : public HostView {
 public:
  using HostView::HostView;

  static std::span<const algo::Part, 1> parts(const PlanStep& step) {
    return std::span<const algo::Part, 1>(step.parts.data(), 1);
  }
  static platform::StoreMode output_store() { return platform::StoreMode::kCached; }
  size_t length(const algo::Part& /*part*/) const { return call_.count; }
  std::byte* address(algo::Buffer buffer, const algo::Part& part) const {
    return user_buffer(call_, buffer) + static_cast<size_t>(part.piece) * call_.count * plan_.piece_stride(buffer);
  }
};

}  // namespace hccl::engine
