#include "engine/cursor.h"

namespace hccl {

Cursor::Cursor(Plan& plan, const Call& call, Signature signature, std::byte* scratch) noexcept
    : plan_(plan),
      call_(call),
      scratch_(scratch),
      expected_(signature.label()),
      piece_length_(plan.slicing.piece_length(call.count)),
      total_length_(is_cut_freely(call.collective) ? call.count : SIZE_MAX),
      slice_length_(plan.slicing.slice_length(piece_length_)),
      slices_(std::max<size_t>(1, (piece_length_ + slice_length_ - 1) >> std::countr_zero(slice_length_))),
      output_store_(call.count >= plan.streaming_count ? Store::kStreamed : Store::kCached) {}

inline size_t Cursor::slice_length(const Part& part, size_t first) const noexcept {
  const auto piece = static_cast<size_t>(part.piece);
  const size_t* counts = (part.read == Buffer::kInput ? call_.input_pieces : call_.output_pieces).counts;
  const size_t length = counts ? counts[piece] : std::min(piece_length_, total_length_ - std::min(total_length_, piece * piece_length_));
  return std::min(slice_length_, length - std::min(length, first));
}

inline size_t Cursor::message_length(const PlanStep& step, size_t first) const noexcept {
  size_t length = 0;
  for (const Part& part : step.parts) length += slice_length(part, first);
  return length;
}

bool Cursor::has_work(const PlanStep& step, size_t first) const noexcept {
  return (first == 0 && plan_.sends_empty_messages) || message_length(step, first) > 0;
}

inline std::byte* Cursor::address(Buffer buffer, int piece, size_t first) const noexcept {
  const auto index = static_cast<size_t>(piece);
  if (buffer == Buffer::kScratch) return scratch_ + index * plan_.scratch_stride;
  const bool is_input = buffer == Buffer::kInput;
  if (is_input ? plan_.input_has_pieces : plan_.output_has_pieces) {
    const size_t* offsets = (is_input ? call_.input_pieces : call_.output_pieces).offsets;
    first += offsets ? offsets[index] : index * piece_length_;
  }
  // The verifier proves that no step writes the input.
  return (is_input ? const_cast<std::byte*>(call_.input) : call_.output) + first * plan_.element_bytes;
}

inline bool Cursor::block_on(int peer, Fault fault) noexcept {
  peer_ = peer;
  fault_ = fault;
  return false;
}

inline bool Cursor::receive(PlanStep& step, size_t first, size_t length) noexcept {
  const Part& part = step.parts.front();
  const bool can_land = !step.reduce && step.parts.size() == 1 && part.write != Buffer::kNone && length > 0;
  std::byte* const landing = can_land ? address(part.write, part.piece, first) : nullptr;
  for (const PlanStep::Input& input : step.inputs) {
    const Message* message = input.inlet->peek(length * input.width, landing);
    if (!message) return block_on(input.peer);
    if (message->label != expected_ || message->bytes != length * input.width) [[unlikely]] {
      received_ = message->label;
      return block_on(input.peer, Fault::kMismatch);
    }
    step.operands[input.operand].data = message->data;
  }
  return true;
}

inline bool Cursor::release(const PlanStep& step) noexcept {
  for (const PlanStep::Input& input : step.inputs) {
    if (!input.inlet->release()) return block_on(input.peer, Fault::kLoanWithdrawn);
  }
  return true;
}

inline bool Cursor::may_lend(const PlanStep& step) const noexcept {
  // A streamed result has left the caches, so its readers are better served by a copy.
  if (step.loan.buffer == Buffer::kOutput) return output_store_ == Store::kCached;
  return step.loan.buffer == Buffer::kInput && (step.loan.safe_in_place || !call_.in_place);
}

// Reduces or copies each part into `slot`, or without one, to where the part is written.
inline void Cursor::produce(PlanStep& step, size_t first, std::byte* slot) noexcept {
  for (const Part& part : step.parts) {
    const size_t length = slice_length(part, first);
    if (length == 0 || (!slot && part.write == Buffer::kNone)) continue;
    if (part.read != Buffer::kNone) step.operands[step.own_operand].data = address(part.read, part.piece, first);
    std::byte* const target = slot ? slot : address(part.write, part.piece, first);
    const Store store = slot ? Store::kCached : store_for(part.write);
    if (step.reduce) {
      step.reduce({step.operands.data(), step.operands.size(), step.finishes, plan_.ranks, call_.scalar.address()}, target, length, store);
    } else if (target != step.operands.front().data) {
      plan_.copy(target, step.operands.front().data, length * step.width, store);
    }
    if (&part == &step.parts.back()) break;
    if (slot) slot += length * step.width;
    for (const PlanStep::Input& input : step.inputs) step.operands[input.operand].data += length * input.width;
  }
}

inline void Cursor::keep_what_was_sent(const PlanStep& step, size_t first, const std::byte* slot) noexcept {
  for (const Part& part : step.parts) {
    const size_t bytes = slice_length(part, first) * step.width;
    if (bytes > 0 && part.write != Buffer::kNone) plan_.copy(address(part.write, part.piece, first), slot, bytes, store_for(part.write));
    slot += bytes;
  }
}

inline bool Cursor::run(PlanStep& step, size_t first) noexcept {
  const size_t length = message_length(step, first);
  if (length == 0 && !has_work(step, first)) return true;
  const Part& part = step.parts.front();
  if (call_.collective == Collective::kAllToAllV) [[unlikely]] {
    expected_.low = (part.read == Buffer::kInput ? call_.input_pieces : call_.output_pieces).counts[part.piece];
  }

  if (!step.inputs.empty() && !receive(step, first, length)) return false;
  if (!step.outlet) {
    produce(step, first, nullptr);
    return release(step);
  }

  const size_t bytes = length * step.width;
  Outlet::Offer offer = Outlet::Offer::kRefused;
  if (bytes >= kShortestLoan && may_lend(step)) offer = step.outlet->offer({address(step.loan.buffer, part.piece, first), bytes}, step.finishes);
  std::byte* const slot = offer == Outlet::Offer::kRefused ? step.outlet->reserve(bytes) : nullptr;
  if (!slot && offer != Outlet::Offer::kAccepted) return block_on(step.outlet->awaited_peer());
  has_lent_ |= !slot;

  // The message goes out first, so that this rank's own copy is made while it travels.
  const bool forwards_own_data = step.inputs.empty() && !step.reduce;
  if (slot || step.loan.buffer == Buffer::kOutput) produce(step, first, slot);
  if (!release(step)) return false;
  step.outlet->commit(expected_);
  if (part.write == Buffer::kNone && step.parts.size() == 1) return true;
  if (forwards_own_data) {
    produce(step, first, nullptr);
  } else if (slot) {
    keep_what_was_sent(step, first, slot);
  }
  return true;
}

Progress Cursor::settle_loans(bool is_last_wait) noexcept {
  Progress overall = Progress::kDone;
  for (const PlanStep& step : plan_.steps) {
    const Progress progress = step.outlet ? step.outlet->settle() : Progress::kDone;
    if (progress == Progress::kBlocked && overall == Progress::kDone && is_last_wait) peer_ = step.outlet->awaited_peer();
    if (progress != Progress::kDone && overall != Progress::kMoved) overall = progress;
  }
  return overall;
}

Progress Cursor::advance() noexcept {
  bool moved = false;
  for (const size_t ticks = slices_ + plan_.longest_lag; tick_ < ticks; ++tick_, step_ = 0) {
    for (; step_ < plan_.steps.size(); ++step_) {
      PlanStep& step = plan_.steps[step_];
      const size_t slice = tick_ - step.lag;  // wraps while the step has yet to start
      if (slice >= slices_) continue;
      if (!run(step, slice * slice_length_)) {
        if (has_lent_ && fault_ == Fault::kNone) moved |= settle_loans(false) == Progress::kMoved;
        return moved ? Progress::kMoved : Progress::kBlocked;
      }
      moved = true;
    }
  }
  const Progress loans = has_lent_ ? settle_loans(true) : Progress::kDone;
  return loans == Progress::kBlocked && moved ? Progress::kMoved : loans;
}

}  // namespace hccl
