#include "engine/run.h"

#include "base/process.h"

namespace hccl {
namespace {

void drive(std::span<Operation> operations) {
  Job job(operations);
  job.run();
  if (const Error* failure = job.failure()) throw Error(*failure);
}

}  // namespace

void run_call(Context& context, const Call& call) {
  const bool needs_its_other_half = is_point_to_point(call.collective) && call.root == context.resources().rank;
  if (context.queued > 0 || needs_its_other_half) [[unlikely]] {
    Batch batch;
    batch.add(context, call);
    return run_batch(batch, {}, true);
  }
  Operation operation(context, call);
  drive({&operation, 1});
}

void run_batch(Batch& batch, std::span<const std::shared_ptr<Stream>> streams, bool waits) {
  const auto is_idle = [](const Batch::Entry& entry) { return entry.context->queued == 0; };
  if (streams.empty() && std::ranges::all_of(batch.entries(), is_idle)) return drive(batch.seal());

  for (const Batch::Entry& entry : batch.entries()) {
    if (const Error* failure = entry.context->resources().supervisor.failure()) throw Error(*failure);
  }
  auto& engine = process_local<ProgressEngine>();
  const Event end = engine.submit(std::exchange(batch, {}), streams);
  if (waits) engine.finish(end, true);
}

}  // namespace hccl
