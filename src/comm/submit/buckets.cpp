#include "comm/submit/buckets.h"

#include "comm/submit/enqueue.h"

namespace hccl::comm {
namespace {

// Large gradients are not copied, so there is no reason to wait for more.
constexpr size_t kDefaultBucketBytes = 4 << 20;

}  // namespace

Buckets::Buckets(size_t bucket_bytes, hcclRedOp_t op, hcclComm_t communicator, hcclStream_t stream)
    : bucket_bytes_(bucket_bytes == 0 ? kDefaultBucketBytes : bucket_bytes),
      op_(op),
      communicator_(communicator),
      stream_(stream) {
  CallGroup::refuse_if_open();
  if (CommLock(communicator)->comm_state().on_device()) return;
  if (stream) {
    HandleMap<engine::Stream>::find(stream, "stream");
  } else {
    stream_ = HandleMap<engine::Stream>::create();
    own_stream_ = HandleMap<engine::Stream>::find(stream_, "stream");
  }
}

Buckets::~Buckets() {
  if (own_stream_) HandleMap<engine::Stream>::remove(stream_);
}

void Buckets::add(void* buffer, size_t count, DataType type) {
  CallGroup::refuse_if_open();
  auto* const gradient = static_cast<std::byte*>(buffer);
  engine::Call call{
      .collective = Collective::kAllReduce, .type = type, .count = count, .input = gradient, .output = gradient};
  const LockGuard lock(mutex_);
  prepare<Collective::kAllReduce>(*CommLock(communicator_), call, op_);
  memory_.add(buffer);
  calls_.push_back(call);
  if (bytes_ + count * info(type).size < bucket_bytes_) {
    bytes_ += count * info(type).size;
    return;
  }
  try {
    start_bucket();
  } catch (...) {
    calls_.pop_back();
    throw;
  }
}

void Buckets::start_bucket() {
  const std::span<const engine::Call> calls = calls_;
  CallGroup::run_in_group([&] {
    const CommLock comm_lock = CallGroup::lock_for_call(communicator_, stream_);
    for (const engine::Call& call : calls) CallGroup::add_call(communicator_, comm_lock->comm_state(), call, stream_);
  });
  clear();
}

void Buckets::clear() noexcept {
  calls_.clear();
  memory_.clear();
  bytes_ = 0;
}

void Buckets::flush() {
  CallGroup::refuse_if_open();
  if (own_stream_) engine::ProgressEngine::refuse_wait_in_callback();
  const LockGuard lock(mutex_);
  engine::Event end;
  try {
    start_bucket();
    const CommLock comm_lock(communicator_);
    engine::CommState* const comm_state = &comm_lock->comm_state();
    if (own_stream_) process_local<engine::ProgressEngine>().record(end, own_stream_);
    engine::await_end(end, {&comm_state, 1});
    comm_state->trace_ring().add_mark(engine::TraceRing::Mark::Kind::kFlush);
  } catch (...) {
    clear();  // the step has failed, and the caller has its buffers back
    if (own_stream_) process_local<engine::ProgressEngine>().synchronize_ignoring_failure(*own_stream_);
    throw;
  }
}

void Buckets::close() {
  const LockGuard lock(mutex_);
  if (own_stream_) process_local<engine::ProgressEngine>().finish(*own_stream_, engine::ProgressEngine::kNoTimeout);
  if (!calls_.empty()) {
    throw Error(hcclInvalidUsage, "the last {} gradients were not reduced; call hcclBucketsFlush first", calls_.size());
  }
}

}  // namespace hccl::comm
