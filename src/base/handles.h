#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/mutex.h"
#include "base/process.h"

namespace hccl {

// Handles are numbers that are never reused, not addresses. So a stale, foreign or inherited one is an error, and no
// crash. A forked child counts on from its parent.
inline uint64_t next_serial() {
  static std::atomic<uint64_t> last{0x1000};  // clear of CUDA's special streams, 0 to 2
  return ++last;
}

template <class Handle>
Handle as_handle(uint64_t number) {
  return reinterpret_cast<Handle>(number);  // NOLINT(performance-no-int-to-ptr)
}

// This process's objects of one kind, such as its streams.
template <class T>
class HandleMap {
 public:
  template <class... Arguments>
  static void* create(Arguments&&... arguments) {
    return add(std::make_shared<T>(std::forward<Arguments>(arguments)...));
  }

  static void* add(std::shared_ptr<T> object) {
    auto& self = process_local<HandleMap>();
    const LockGuard lock(self.mutex_);
    return self.objects_.emplace(as_handle<void*>(next_serial()), std::move(object)).first->first;
  }

  static std::shared_ptr<T> find(void* handle, const char* kind) {
    auto& self = process_local<HandleMap>();
    const LockGuard lock(self.mutex_);
    return self.entry_of(handle, kind)->second;
  }

  static bool has(void* handle) {
    auto& self = process_local<HandleMap>();
    const LockGuard lock(self.mutex_);
    return self.objects_.contains(handle);
  }

  // Finds the object and invalidates its handle. Of two threads that try, one gets an error.
  static std::shared_ptr<T> take(void* handle, const char* kind) {
    auto& self = process_local<HandleMap>();
    const LockGuard lock(self.mutex_);
    return std::move(self.objects_.extract(self.entry_of(handle, kind)).mapped());
  }

  static void remove(void* handle) {
    auto& self = process_local<HandleMap>();
    const LockGuard lock(self.mutex_);
    self.objects_.erase(handle);
  }

  template <class Predicate>
  static void remove_if(Predicate is_over) {
    auto& self = process_local<HandleMap>();
    const LockGuard lock(self.mutex_);
    std::erase_if(self.objects_, [&](const auto& entry) { return is_over(*entry.second); });
  }

 private:
  using Objects = std::map<void*, std::shared_ptr<T>>;

  typename Objects::iterator entry_of(void* handle, const char* kind) REQUIRES(mutex_) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) reject("{} is not a live hccl {} of this process", handle, kind);
    return found;
  }

  Mutex mutex_;
  Objects objects_ GUARDED_BY(mutex_);
};

}  // namespace hccl
