#pragma once

#include <optional>

#include "base/mutex.h"
#include "control/connect/transport_table.h"

namespace hccl::control {

// Tracks whether a rank has bytes in flight. A transport reports movement only once, so all callers go through here.
class LinkActivity {
 public:
  LinkActivity(TransportTable& transports, int ranks) : transports_(transports), ranks_(ranks) {}

  // On the thread that uses the links. Returns whether they are quiescent, and have been since they were last asked.
  bool poll();
  // From any thread. Returns nothing unless the links are quiescent. Two equal results mean that no byte has moved in
  // between.
  std::optional<uint64_t> idle_epoch();

 private:
  bool is_in_use(const platform::Transport& transport) const;

  TransportTable& transports_;
  int ranks_;
  Mutex mutex_;
  uint64_t epoch_ GUARDED_BY(mutex_) = 0;
  std::optional<Time> polled_quiescent_at_ GUARDED_BY(mutex_);
};

}  // namespace hccl::control
