#include "base/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "base/closed_in_child.h"
#include "base/mutex.h"
#include "base/process.h"
#include "base/standard_descriptors.h"

namespace hccl {
namespace {

struct Owned {
  Mutex mutex;
  std::vector<bool> descriptors GUARDED_BY(mutex);
};

Owned& owned() {
  static auto* const instance = new Owned;
  return *instance;
}

void track_descriptor(int descriptor) REQUIRES(owned().mutex) {
  std::vector<bool>& descriptors = owned().descriptors;
  const auto index = static_cast<size_t>(descriptor);
  if (descriptors.size() <= index) descriptors.resize(index + 1);
  descriptors[index] = true;
}

int move_above_standard_descriptors(int descriptor) {
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int error_number = errno;
  close(descriptor);
  if (moved < 0) throw system_error("duplicate a descriptor", error_number);
  return moved;
}

void lock_before_fork() ACQUIRE(owned().mutex) { owned().mutex.lock(); }
void unlock_in_parent() RELEASE(owned().mutex) { owned().mutex.unlock(); }

void close_in_child() RELEASE(owned().mutex) {
  std::vector<bool>& descriptors = owned().descriptors;
  for (size_t descriptor = 0; descriptor < descriptors.size(); ++descriptor) {
    if (descriptors[descriptor]) close(static_cast<int>(descriptor));
  }
  descriptors.clear();
  owned().mutex.unlock();
}

[[maybe_unused]] const int closes_on_fork = pthread_atfork(lock_before_fork, unlock_in_parent, close_in_child);

}  // namespace

Fd::Adoption::Adoption() : no_fork_(owned().mutex) { reserve_standard_descriptors(); }

// The object holds the lock, which the analysis does not follow into a member.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): needs that lock
Fd Fd::Adoption::adopt(int descriptor) const NO_THREAD_SAFETY_ANALYSIS {
  // The application may have closed a standard descriptor since they were reserved.
  if (descriptor <= STDERR_FILENO) descriptor = move_above_standard_descriptors(descriptor);
  try {
    track_descriptor(descriptor);
  } catch (...) {
    close(descriptor);
    throw;
  }
  Fd fd;
  fd.value_ = descriptor;
  fd.generation_ = fork_generation;
  return fd;
}

Fd::~Fd() {
  if (value_ < 0 || generation_ != fork_generation) return;
  const LockGuard lock(owned().mutex);
  owned().descriptors[static_cast<size_t>(value_)] = false;
  close(value_);
}

ClosedInChild::ClosedInChild(int descriptor) : descriptor_(descriptor), generation_(fork_generation) {
  const LockGuard lock(owned().mutex);
  if (descriptor >= 0) track_descriptor(descriptor);
}

ClosedInChild::~ClosedInChild() {
  if (descriptor_ < 0 || generation_ != fork_generation) return;
  const LockGuard lock(owned().mutex);
  owned().descriptors[static_cast<size_t>(descriptor_)] = false;
}

}  // namespace hccl
