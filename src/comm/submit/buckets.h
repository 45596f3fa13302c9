#pragma once

#include "base/mutex.h"
#include "engine/async/progress.h"

namespace hccl::comm {

// The object behind a hcclBuckets_t: gradient bucketing. Each bucket runs as a group, which packs its small gradients
// and overlaps its large ones.
class Buckets {
 public:
  Buckets(size_t bucket_bytes, hcclRedOp_t op, hcclComm_t communicator, hcclStream_t stream);
  ~Buckets();
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;

  void add(void* buffer, size_t count, DataType type);
  void flush();
  void close();

 private:
  void start_bucket() REQUIRES(mutex_);
  void clear() noexcept REQUIRES(mutex_);

  size_t bucket_bytes_;
  hcclRedOp_t op_;
  hcclComm_t communicator_;
  hcclStream_t stream_;
  std::shared_ptr<engine::Stream> own_stream_;  // null if it uses the caller's stream

  Mutex mutex_;
  std::vector<engine::Call> calls_ GUARDED_BY(mutex_);
  platform::RetainedMemory memory_ GUARDED_BY(mutex_);
  size_t bytes_ GUARDED_BY(mutex_) = 0;
};

}  // namespace hccl::comm
