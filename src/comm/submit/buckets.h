#pragma once

#include <mutex>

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
  void start_bucket();
  void clear() noexcept;

  size_t bucket_bytes_;
  hcclRedOp_t op_;
  hcclComm_t communicator_;
  hcclStream_t stream_;
  std::shared_ptr<engine::Stream> own_stream_;  // null if it uses the caller's stream

  std::mutex mutex_;
  std::vector<engine::Call> calls_;
  platform::RetainedMemory memory_;
  size_t bytes_ = 0;
};

}  // namespace hccl::comm
