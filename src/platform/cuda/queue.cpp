#include "platform/cuda/queue.h"

#include <algorithm>
#include <cstring>

#include "base/mapping.h"
#include "platform/cuda/memory.h"
#include "platform/cuda/retirement.h"

namespace hccl::cuda {
namespace {

// The highest priority lets its kernels in among those of the caller's other streams.
std::shared_ptr<OpaqueStream> create_urgent_stream(const Context& context) {
  const Inside inside(context);
  int least = 0;
  int greatest = 0;
  check(driver().priority_range(&least, &greatest), "ask for a device's stream priorities");
  StreamHandle stream = nullptr;
  check(driver().create_stream(&stream, kStreamNonBlocking, greatest), "create a CUDA stream");
  return retiring(context, stream, driver().destroy_stream);
}

void add_operand(Fold& fold, const Operand& operand) {
  fold.partial_operands |= (operand.is_partial ? 1U : 0U) << fold.operand_count;
  fold.scaled_operands |= (operand.is_scaled ? 1U : 0U) << fold.operand_count;
  fold.operands[fold.operand_count++] = operand.data;
}

}  // namespace

CudaQueue::CudaQueue(const Context& context, size_t longest_message, size_t most_operands)
    : context_(context),
      kernels_(Kernels::in(context)),
      stream_(create_urgent_stream(context)),
      counter_(allocate_pinned(context, sizeof(uint32_t))),
      carry_(most_operands > Fold::kMostOperands ? allocate(context, longest_message) : nullptr) {
  std::memset(counter_.on_host.get(), 0, sizeof(uint32_t));
}

// Any call can be held up by another thread's, which pulse() then shows.
template <class Call>
auto CudaQueue::in_driver(Call call) noexcept {
  ++crossings_;
  const Inside inside(context_);
  const auto result = call();
  ++crossings_;
  return result;
}

template <class Call>
void CudaQueue::enqueue(const char* action, Call call) noexcept {
  has_unmarked_work_ = true;
  if (failure_ != kSuccess) return;
  failure_ = in_driver(call);
  failed_action_ = action;
}

// A long copy across a bus is left to a copy engine, as a kernel would keep the device's cores waiting for it.
bool CudaQueue::suits_a_kernel(const Copy& copy) noexcept {
  constexpr size_t kShortCopy = 64 << 10;
  if (copy.bytes <= kShortCopy) return true;
  if ((address_of(copy.target) | address_of(copy.source)) % Copies::kPackBytes != 0) return false;
  return in_driver([&] { return is_on_device(context_, copy.target) && is_on_device(context_, copy.source); });
}

void CudaQueue::copy(std::byte* target, const std::byte* source, size_t bytes) noexcept {
  if (bytes == 0) return;
  const Copy copy{target, source, bytes};
  if (suits_a_kernel(copy)) {
    while (!backlog_.add(copy)) flush();
  } else {
    flush();
    copy_alone(copy);
  }
}

void CudaQueue::copy_alone(const Copy& copy) noexcept {
  enqueue("copy a call's buffer, which must be memory of the communicator's device",
          [&] { return driver().copy(address_of(copy.target), address_of(copy.source), copy.bytes, stream_.get()); });
}

void CudaQueue::launch(Copies& copies) noexcept {
  constexpr size_t kMostTeams = 8192;
  const size_t longest = std::ranges::max(std::span(copies.list, copies.count), {}, &Copy::bytes).bytes;
  const auto teams =
      static_cast<unsigned>(std::min(divide_up(longest, size_t{Copies::kTeam} * Copies::kPackBytes), kMostTeams));
  void* parameter = &copies;
  enqueue("launch copies", [&] {
    return driver().launch(kernels_.copy, teams * copies.count, 1, 1, Copies::kTeam, 1, 1, 0, stream_.get(), &parameter,
                           nullptr);
  });
}

void CudaQueue::launch(DataType type, Fold fold) noexcept {
  constexpr unsigned kThreadsInBlock = 256;
  constexpr size_t kMostBlocks = 1024;
  const auto blocks =
      static_cast<unsigned>(std::min(divide_up(fold.count, kThreadsInBlock * Fold::kLanes), kMostBlocks));
  void* parameter = &fold;
  flush();
  enqueue("launch a reduction", [&] {
    return driver().launch(kernels_.reduce[static_cast<size_t>(type)], blocks, 1, 1, kThreadsInBlock, 1, 1, 0,
                           stream_.get(), &parameter, nullptr);
  });
}

// A left fold gives the same bits however it is cut into launches.
void CudaQueue::reduce(const Reduction& reduction, Arithmetic how, std::byte* target, size_t count) noexcept {
  Fold blank{};
  blank.target = carry_.get();
  blank.count = count;
  blank.ranks = reduction.ranks;
  blank.op = how.op;
  if (how.is_scalar_on_device) {
    blank.scalar_location = static_cast<const std::byte*>(reduction.scalar);
  } else {
    std::memcpy(&blank.scalar_bits, reduction.scalar, info(how.type).size);
  }

  Fold fold = blank;
  for (const Operand& operand : std::span(reduction.operands, reduction.operand_count)) {
    if (fold.operand_count == Fold::kMostOperands) {
      launch(how.type, std::exchange(fold, blank));
      add_operand(fold, {.data = carry_.get(), .is_partial = true});
    }
    add_operand(fold, operand);
  }
  fold.target = target;
  fold.finishes = reduction.finishes;
  launch(how.type, fold);
}

void CudaQueue::blend(const Blend& blend, DataType type, std::byte* target, const std::byte* sum,
                      size_t count) noexcept {
  Fold fold{};
  add_operand(fold, {sum});
  if (blend.other) add_operand(fold, {blend.other});
  fold.target = target;
  fold.count = count;
  fold.finishes = fold.is_weighted = true;
  fold.weights[0] = blend.alpha;
  fold.weights[1] = blend.beta;
  launch(type, fold);
}

void CudaQueue::signal(std::byte* word, uint32_t value) noexcept {
  while (!backlog_.add_signal(address_of(word), value)) flush();
}

void CudaQueue::flush() noexcept {
  Copies& copies = backlog_.copies();
  if (copies.count == 1) copy_alone(copies.list[0]);
  if (copies.count > 1) launch(copies);
  if (const std::span<StreamWrite> signals = backlog_.signals(); !signals.empty()) {
    enqueue("have a stream write values", [&] {
      return driver().write_values(stream_.get(), static_cast<unsigned>(signals.size()), signals.data(), 0);
    });
  }
  backlog_.clear();
}

Queue::Ticket CudaQueue::mark() noexcept {
  if (!has_unmarked_work_ && backlog_.is_empty()) return marked_;
  signal(counter_.on_device, static_cast<uint32_t>(++marked_));
  flush();
  has_unmarked_work_ = false;
  return marked_;
}

Queue::Ticket CudaQueue::reached() const noexcept {
  // Before `marked_`, which it then cannot have overtaken. Pairs with the barrier ahead of a stream's write.
  const uint32_t low =
      std::atomic_ref(*reinterpret_cast<uint32_t*>(counter_.on_host.get())).load(std::memory_order_acquire);
  const Ticket marked = marked_;
  return marked - static_cast<uint32_t>(marked - low);
}

void CudaQueue::throw_if_failed() {
  if (failure_ != kSuccess) throw driver_error(failed_action_, failure_);
  if (!context_.exists()) throw Error(hcclUnhandledCudaError, "the device was reset; destroy its communicators first");
  const Result result = in_driver([&] { return driver().query_stream(stream_.get()); });
  if (result != kNotReady) check(result, "go on, because work on the device has failed");
}

void CudaQueue::trap() noexcept {
  const Inside inside(context_);
  driver().launch(kernels_.trap, 1, 1, 1, 1, 1, 1, 0, stream_.get(), nullptr, nullptr);
}

std::optional<uint64_t> CudaQueue::pulse() const noexcept {
  if (const Ticket ticket = reached(); ticket != marked_) return ticket * 2;
  if (const uint64_t crossings = crossings_; crossings % 2 == 1) return crossings;
  return std::nullopt;
}

}  // namespace hccl::cuda
