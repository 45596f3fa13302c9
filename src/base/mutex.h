#pragma once

// A mutex and its scoped locks for Clang's thread safety analysis (-Wthread-safety), which does not know libstdc++'s.
// They add nothing to the standard types but annotations. scripts/lint runs the analysis.
//
// The analysis takes a lambda for a function of its own, so a wait's predicate states REQUIRES too. It does not look
// into constructors and destructors.

#include <mutex>

#ifdef __clang__
#define HCCL_THREAD_ANNOTATION(...) __attribute__((__VA_ARGS__))
#else
#define HCCL_THREAD_ANNOTATION(...)
#endif

#define CAPABILITY(kind) HCCL_THREAD_ANNOTATION(capability(kind))
#define SCOPED_CAPABILITY HCCL_THREAD_ANNOTATION(scoped_lockable)
#define GUARDED_BY(mutex) HCCL_THREAD_ANNOTATION(guarded_by(mutex))
#define REQUIRES(...) HCCL_THREAD_ANNOTATION(requires_capability(__VA_ARGS__))
#define ACQUIRE(...) HCCL_THREAD_ANNOTATION(acquire_capability(__VA_ARGS__))
#define TRY_ACQUIRE(...) HCCL_THREAD_ANNOTATION(try_acquire_capability(__VA_ARGS__))
#define RELEASE(...) HCCL_THREAD_ANNOTATION(release_capability(__VA_ARGS__))
#define NO_THREAD_SAFETY_ANALYSIS HCCL_THREAD_ANNOTATION(no_thread_safety_analysis)

namespace hccl {

class CAPABILITY("mutex") Mutex {
 public:
  void lock() ACQUIRE() { mutex_.lock(); }
  bool try_lock() TRY_ACQUIRE(true) { return mutex_.try_lock(); }
  void unlock() RELEASE() { mutex_.unlock(); }

 private:
  friend class LockGuard;
  friend class UniqueLock;

  std::mutex mutex_;
};

class SCOPED_CAPABILITY LockGuard {
 public:
  explicit LockGuard(Mutex& mutex) ACQUIRE(mutex) : guard_(mutex.mutex_) {}
  LockGuard(Mutex& mutex, std::adopt_lock_t adopt) REQUIRES(mutex) : guard_(mutex.mutex_, adopt) {}
  ~LockGuard() RELEASE() = default;

 private:
  std::lock_guard<std::mutex> guard_;
};

// For a scope that unlocks early, or waits on a std::condition_variable.
class SCOPED_CAPABILITY UniqueLock : public std::unique_lock<std::mutex> {
 public:
  explicit UniqueLock(Mutex& mutex) ACQUIRE(mutex) : unique_lock(mutex.mutex_) {}
  ~UniqueLock() RELEASE() = default;

  void lock() ACQUIRE() { unique_lock::lock(); }
  void unlock() RELEASE() { unique_lock::unlock(); }
};

}  // namespace hccl
