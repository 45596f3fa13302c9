#include "base/library_threads.h"

#include <unistd.h>

#include "base/mutex.h"
#include "base/process.h"

namespace hccl {
namespace {

struct ThreadList {
  Mutex mutex;
  std::map<pid_t, std::string_view> names GUARDED_BY(mutex);
};

}  // namespace

std::map<pid_t, std::string_view> library_threads() {
  auto& list = process_local<ThreadList>();
  const LockGuard lock(list.mutex);
  return list.names;
}

LibraryThreadEntry::LibraryThreadEntry(const char* name) noexcept {
  try {
    auto& list = process_local<ThreadList>();
    const LockGuard lock(list.mutex);
    list.names[gettid()] = name;
    is_listed_ = true;
  } catch (const std::bad_alloc&) {
    // The thread then counts as one of the application's.
  }
}

LibraryThreadEntry::~LibraryThreadEntry() {
  if (!is_listed_) return;
  auto& list = process_local<ThreadList>();
  const LockGuard lock(list.mutex);
  list.names.erase(gettid());
}

}  // namespace hccl
