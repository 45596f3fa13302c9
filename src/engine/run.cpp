#include "engine/run.h"

#include "base/process.h"
#include "engine/turnstile.h"
#include "platform/waiting.h"

namespace hccl {
namespace {

void drive(std::span<Operation> operations) {
  Job job(operations);
  job.run();
  if (const Error* failure = job.failure()) throw Error(*failure);
}

void run_on_device(Context& context, const Call& call) {
  Turnstile::Party party{&context, {nullptr}};
  party.batch.add(context, call);
  if (call.collective != Collective::kSplit) return Turnstile::admit({&party, 1});
  // A split has no stream. It follows all earlier calls, on the one thread that drives this communicator.
  context.turnstile()->await_calls();
  auto& engine = process_local<ProgressEngine>();
  engine.finish(engine.submit(std::move(party.batch), {}), ProgressEngine::kForEver);
}

[[gnu::noinline]] void run_from_start(Context& context, const Call& call) {
  if (context.turnstile()) return run_on_device(context, call);
  const bool needs_its_other_half = is_point_to_point(call.collective) && call.root == context.resources().rank;
  if (context.queued > 0 || needs_its_other_half) {
    Batch batch;
    batch.add(context, call);
    run_batch(batch, {}, true);
    return;
  }
  Operation operation(context, call, {});
  drive({&operation, 1});
}

[[gnu::noinline]] void run_from(Context& context, const Call& call, const Cursor& cursor, std::optional<Time> started) {
  Operation operation(context, call, cursor, started);
  drive({&operation, 1});
}

// A repeated call usually ends within one spin. Only if it does not is an operation built around its cursor.
template <class Timer>
void run_ready(Context& context, const Call& call, Plan& plan, Timer timer) {
  Sequence& sequence = context.sequence_of(call);
  const Signature signature(call, sequence.issued + 1, call.count);
  if (!is_point_to_point(call.collective)) context.resources().supervisor.calls().record(signature);
  Cursor cursor(plan, call, signature, context.scratch());
  if (cursor.advance(Backoff(context.may_spin()).looks()) != Progress::kDone) {
    return run_from(context, call, cursor, timer.hand_over());
  }
  sequence.finished = ++sequence.issued;
  plan.tally.calls.add(1);
  plan.tally.bytes.add(call.count * plan.bytes_per_count);
  timer.stop(sequence.issued);
}

struct Untimed {
  static std::optional<Time> hand_over() { return std::nullopt; }
  static void stop(uint64_t /*number*/) {}
};

struct Timed {
  // The operation counts this call's own time, but not the calls that it stands for.
  std::optional<Time> hand_over() const {
    if (weight > 1) plan.tally.working_ns.add((Clock::now() - start) * (weight - 1));
    return start;
  }
  void stop(uint64_t number) const {
    const Time end = Clock::now();
    plan.tally.working_ns.add((end - start) * weight);
    if (journal.is_on()) journal.add({start, end, &plan, number, bytes});
  }

  Plan& plan;
  Journal& journal;
  size_t bytes;
  unsigned weight;
  Time start = Clock::now();
};

[[gnu::flatten, gnu::noinline]] void run_timed(Context& context, const Call& call, Plan& plan, unsigned weight) {
  const size_t bytes = call.count * plan.bytes_per_count;
  const bool takes_turns =
      bytes >= Meter::kAlwaysTimed && plan.abilities.queues_messages && context.resources().standing.is_contested();
  if (takes_turns) return run_from_start(context, call);
  run_ready(context, call, plan, Timed{plan, context.journal(), bytes, weight});
}

}  // namespace

[[gnu::flatten]] void run_call(Context& context, const Call& call) {
  const bool is_plain = context.queued == 0 && !context.resources().supervisor.troubled();
  Plan* const plan = is_plain ? context.ready_plan(call) : nullptr;
  if (!plan) [[unlikely]] {
    return run_from_start(context, call);
  }
  const unsigned weight = context.weight_of_next_call(call.count * plan->bytes_per_count);
  weight == 0 ? run_ready(context, call, *plan, Untimed()) : run_timed(context, call, *plan, weight);
}

void await_end(const Event& event, std::span<Context* const> contexts) {
  while (!process_local<ProgressEngine>().finish(event, kReviewPeriod)) {
    for (Context* context : contexts) context->check_for_interrupt();
  }
}

Event run_batch(Batch& batch, std::span<const std::shared_ptr<Stream>> streams, bool waits) {
  const auto is_idle = [](const Batch::Entry& entry) { return entry.context->queued == 0; };
  if (streams.empty() && std::ranges::all_of(batch.entries(), is_idle)) {
    drive(batch.seal());
    return {};
  }

  std::vector<Context*> awaited;
  for (const Batch::Entry& entry : batch.entries()) {
    if (const Error* failure = entry.context->resources().supervisor.failure()) throw Error(*failure);
    if (waits && std::ranges::count(awaited, entry.context) == 0) awaited.push_back(entry.context);
  }
  Event end = process_local<ProgressEngine>().submit(std::exchange(batch, {}), streams);
  if (waits) await_end(end, awaited);
  return end;
}

}  // namespace hccl
