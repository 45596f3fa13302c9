#include "base/config/origin.h"

#include <vector>

#include "base/mutex.h"
#include "base/process.h"

namespace hccl {
namespace {

struct Origins {
  Mutex mutex;
  std::vector<Assignment> assignments GUARDED_BY(mutex);
};

}  // namespace

Error with_origin(const Error& error) noexcept {
  if (error.code() != hcclInvalidArgument) return error;
  try {
    auto& origins = process_local<Origins>();
    const LockGuard lock(origins.mutex);
    const std::string_view text = error.what();
    for (const Assignment& given : origins.assignments) {
      const std::string& origin = given.place.empty() ? given.variable : given.place;
      if (text.find(fmt::format("HCCL_{}=", given.setting())) != std::string_view::npos &&
          text.find(origin) == std::string_view::npos) {
        return {error.code(), "{}: {}", origin, text};
      }
    }
  } catch (...) {
    // The error itself matters more than where its value came from.
  }
  return error;
}

void remember_origins(const Settings& settings) {
  auto& origins = process_local<Origins>();
  const LockGuard lock(origins.mutex);
  origins.assignments = settings.assignments;
}

}  // namespace hccl
