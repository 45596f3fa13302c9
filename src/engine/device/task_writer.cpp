#include "engine/device/task_writer.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace hccl::engine {
namespace {

// A shorter slice would not pay for another block.
constexpr size_t kMinSliceBytes = 8 << 10;
constexpr size_t kSliceAlignment = 512;
// A zero-copy send keeps its sender waiting for the receiver, which only a long call can afford.
constexpr size_t kMinZeroCopyPieceBytes = 256 << 10;

// Equal slices, and equally many for each channel. The ranks of an AlltoAllV know only their own counts.
size_t choose_slice_length(const Plan& plan, size_t max_piece_length, size_t channels) {
  const size_t max_length = plan.slicing.slice_length();
  if (plan.shape.collective == Collective::kAllToAllV) return max_length;
  const size_t rounds = std::max<size_t>(1, divide_up(max_piece_length, channels * max_length));
  const size_t even = round_up(divide_up(max_piece_length, channels * rounds), kSliceAlignment / plan.element_bytes);
  return std::min(max_length, std::max(even, kMinSliceBytes / plan.element_bytes));
}

}  // namespace

TaskWriter::TaskWriter(Plan& plan, const Call& call, Signature signature, const Site& site, Records& records)
    : plan_(plan),
      call_(call),
      label_(signature.label()),
      site_(site),
      records_(records),
      view_(plan, call, site.scratch),
      max_piece_length_(std::min(call.count, plan.slicing.piece_length(call.count))),
      slice_length_(choose_slice_length(plan, max_piece_length_, site.channels)),
      slices_(std::max<size_t>(1, divide_up(max_piece_length_, slice_length_))),
      is_pipelined_(slices_ > site.channels) {
  if (slices_ > INT32_MAX) reject("a count of {} is more than a device can hold", call.count);
}

gpu::Task TaskWriter::make_task(uint32_t index) const {
  gpu::Task task{};
  task.call = index;
  task.label_high = gpu::low_of(label_.high);
  task.slices = static_cast<uint32_t>(slices_);
  task.slice_length = static_cast<uint32_t>(slice_length_);
  task.max_lag = is_pipelined_ ? static_cast<uint32_t>(plan_.max_lag) : 0;
  task.scratch_stride = static_cast<uint32_t>(plan_.scratch_stride);
  task.type = call_.type;
  task.op = call_.op;
  task.element_bytes = info(call_.type).size;
  task.partial_bytes = info(call_.type).partial_size;
  task.sends_empty_messages = plan_.sends_empty_messages;
  task.scalar_bits = std::bit_cast<uint64_t>(call_.scalar.value);
  task.scalar_location = static_cast<const std::byte*>(call_.scalar.location);
  if (call_.axpby) {
    task.has_beta_term = call_.axpby->other != nullptr;
    task.other_offset = task.has_beta_term ? call_.axpby->other - call_.output : 0;
    task.weights[0] = call_.axpby->alpha;
    task.weights[1] = call_.axpby->beta;
  }
  return task;
}

gpu::Place TaskWriter::place_of(algo::Buffer buffer, const algo::Part& part) const {
  if (buffer == algo::Buffer::kNone || view_.piece_length(part) == 0) return {};
  if (!is_in_scratch(buffer)) return {view_.address(buffer, part), 0};
  const algo::ScratchMap& map = buffer == algo::Buffer::kScratch ? plan_.scratch : plan_.axpby_staging;
  return {view_.address(buffer, part), map.ring_length(part.piece)};
}

bool TaskWriter::may_zero_copy(const PlanStep& step) const {
  if (step.zero_copy.buffer == algo::Buffer::kNone ||
      max_piece_length_ * plan_.element_bytes < kMinZeroCopyPieceBytes) {
    return false;
  }
  return step.zero_copy.safe_in_place || !call_.in_place;
}

gpu::Step TaskWriter::make_step(const PlanStep& step) const {
  if (std::max(step.inputs.size(), step.to.size()) > gpu::kMaxPorts) {
    throw Error(hcclInvalidUsage,
                "{} has a step with more than {} peers, which a device cannot run; choose another with "
                "HCCL_ALGO, and without HCCL_DETERMINISTIC=strict",
                plan_.shape.choice.algorithm->name, gpu::kMaxPorts);
  }
  const algo::Part& first = step.parts.front();
  const bool reads = first.read != algo::Buffer::kNone;
  gpu::Step flat{};
  flat.label_low = call_.collective == Collective::kAllToAllV ? view_.piece_length(first) : label_.low;
  flat.lag = is_pipelined_ ? static_cast<uint32_t>(step.lag) : 0;
  flat.part_count = static_cast<uint32_t>(step.parts.size());
  flat.input_count = static_cast<uint16_t>(step.inputs.size());
  flat.output_count = static_cast<uint16_t>(step.to.size());
  flat.own_operand = static_cast<uint16_t>(reads ? step.own_operand : step.inputs.size());
  flat.operand_count =
      static_cast<uint16_t>(step.applies_axpby && call_.axpby && call_.axpby->other ? 2 : step.operands.size());
  flat.ranks = step.reduction.ranks;
  flat.kind = step.reduce          ? gpu::Step::Kind::kReduce
              : step.applies_axpby ? gpu::Step::Kind::kAxpby
                                   : gpu::Step::Kind::kCopy;
  flat.width = static_cast<uint8_t>(step.width);
  flat.is_own_partial = reads && step.operands[step.own_operand].is_partial;
  flat.is_own_scaled = reads && step.operands[step.own_operand].is_scaled;
  flat.finishes = step.reduction.finishes;
  flat.zero_copy_from_output = step.zero_copy.buffer == first.write;
  return flat;
}

void TaskWriter::add_step(const PlanStep& step) {
  gpu::Step flat = make_step(step);
  const uint32_t offset = records_.add(flat);
  for (const algo::Part& part : step.parts) {
    records_.add(gpu::Part{place_of(part.read, part), place_of(part.write, part), view_.piece_length(part)});
  }
  for (const PlanStep::Input& input : step.inputs) {
    gpu::Port port = site_.links.link(input.peer, plan_.shape.lane).input;
    port.is_partial = step.operands[input.operand].is_partial;
    port.allows_zero_copy &=
        max_piece_length_ * plan_.element_bytes >= kMinZeroCopyPieceBytes || call_.collective == Collective::kAllToAllV;
    flat.may_receive_zero_copy |= port.allows_zero_copy;
    flat.rings_doorbells |= port.doorbell != nullptr;
    records_.add(port);
  }
  for (const int peer : step.to) {
    const platform::DeviceLinks::Link& link = site_.links.link(peer, plan_.shape.lane);
    gpu::Port port = link.output;
    port.allows_zero_copy &= may_zero_copy(step);
    flat.rings_doorbells |= port.doorbell != nullptr;
    records_.add(port);
    const bool needs_flush = port.allows_zero_copy || link.is_proxied;
    if (needs_flush && std::ranges::count(unflushed_, port.peer, &gpu::Port::peer) == 0) unflushed_.push_back(port);
  }
  flat.bytes = records_.bytes() - offset;
  records_.replace(offset, flat);
}

// An abandoned kernel cancels only the first flush step's zero-copy sends. Jobs large enough to need a second such step
// use no zero-copy.
void TaskWriter::add_flush_step() {
  for (std::span<const gpu::Port> left = unflushed_; !left.empty();) {
    const std::span ports = left.first(std::min<size_t>(left.size(), gpu::kMaxPorts));
    gpu::Step step{};
    step.kind = gpu::Step::Kind::kFlush;
    step.output_count = static_cast<uint16_t>(ports.size());
    step.bytes = static_cast<uint32_t>(sizeof step + ports.size_bytes());
    records_.add(step);
    for (const gpu::Port& port : ports) records_.add(port);
    left = left.subspan(ports.size());
  }
}

TaskWriter::Summary TaskWriter::write(Plan& plan, const Call& call, Signature signature, uint32_t index,
                                      const Site& site, Records& records, std::vector<CounterIncrement>& increments) {
  TaskWriter writer(plan, call, signature, site, records);
  gpu::Task task = writer.make_task(index);
  const uint32_t offset = records.add(task);
  Summary summary{std::min(task.slices, site.channels), static_cast<uint32_t>(divide_up(task.slices, site.channels))};
  bool has_sent = false;
  // With one slice for each channel, the steps run in the order of their lags, and so need none.
  for (size_t lag = 0; lag <= (writer.is_pipelined_ ? 0 : plan.max_lag); ++lag) {
    for (PlanStep& step : plan.steps) {
      if (!writer.is_pipelined_ && step.lag != lag) continue;
      const size_t length = writer.view_.step_length(step);
      if (length == 0 && !plan.sends_empty_messages) continue;
      writer.add_step(step);
      increments.push_back({&step.elements, length});
      if (has_sent && !step.inputs.empty()) {
        ++summary.waits;
        has_sent = false;
      }
      has_sent |= !step.to.empty();
    }
  }
  task.end_of_loop = records.bytes() - offset;
  writer.add_flush_step();
  task.bytes = records.bytes() - offset;
  records.replace(offset, task);
  return summary;
}

TaskWriter::Summary TaskWriter::write_empty(uint32_t index, Records& records) {
  gpu::Task task{};
  task.bytes = sizeof task;
  task.end_of_loop = task.bytes;
  task.call = index;
  records.add(task);
  return {};
}

TaskWriter::Summary TaskWriter::write_host_call(Records& records) {
  gpu::Step step{};
  step.kind = gpu::Step::Kind::kCallHost;
  step.bytes = sizeof step;
  gpu::Task task{};
  task.bytes = sizeof task + sizeof step;
  task.end_of_loop = task.bytes;
  records.add(task);
  records.add(step);
  return {.waits = 1};
}

}  // namespace hccl::engine
