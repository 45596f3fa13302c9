#pragma once

#include <set>
#include <string>

#include "base/mutex.h"
#include "base/process.h"

namespace hccl {

// True once in a process for each topic. For what is logged only once.
inline bool is_first_time(std::string topic) {
  struct Seen {
    Mutex mutex;
    std::set<std::string> topics GUARDED_BY(mutex);
  };
  auto& seen = process_local<Seen>();
  const LockGuard lock(seen.mutex);
  return seen.topics.insert(std::move(topic)).second;
}

}  // namespace hccl
