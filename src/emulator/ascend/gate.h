#pragma once

#include <condition_variable>
#include <functional>
#include <memory>

#include "base/mutex.h"
#include "emulator/ascend/call.h"

namespace hccl::emulator::ascend {

// Blocks streams until it is opened, once. It works through host functions, because freeing a word of pinned memory
// would wait for the whole device.
class Gate : public std::enable_shared_from_this<Gate> {
 public:
  void enqueue_wait(StreamHandle stream) { queue<&Gate::wait>(stream); }
  void enqueue_open(StreamHandle stream) { queue<&Gate::open>(stream); }

  void open() {
    const LockGuard held(lock_);
    is_open_ = true;
    opened_.notify_all();
  }

 private:
  void wait() {
    UniqueLock held(lock_);
    opened_.wait(held, [this]() REQUIRES(lock_) { return is_open_; });
  }

  // The queued step shares the gate, which may outlive its event.
  template <void (Gate::*kStep)()>
  void queue(StreamHandle stream) {
    using Share = std::shared_ptr<Gate>;
    const auto run = [](void* argument) {
      const std::unique_ptr<Share> owned(static_cast<Share*>(argument));
      std::invoke(kStep, *owned);
    };
    auto* const share = new Share(shared_from_this());
    const Result result = cuLaunchHostFunc(stream, run, share);
    if (result != kOk) delete share;
    check(result);
  }

  Mutex lock_;
  std::condition_variable opened_;
  bool is_open_ GUARDED_BY(lock_) = false;
};

}  // namespace hccl::emulator::ascend
