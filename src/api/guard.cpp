#include "api/guard.h"

#include <fmt/format.h>

#include "base/config/origin.h"
#include "base/log.h"
#include "base/mutex.h"
#include "comm/submit/group.h"

namespace hccl::api {
namespace {

// Of fixed size, so that running out of memory can be reported too.
using Text = std::array<char, 1024>;

struct ProcessError {
  Mutex mutex;
  Text text GUARDED_BY(mutex) = {};
};

thread_local Text thread_error{};

std::string describe_caller(hcclComm_t comm) noexcept {
  try {
    return comm::CommunicatorTable::with_comm(comm, [](const comm::Communicator& communicator) {
      const std::string& name = communicator.config().name;
      return fmt::format(" on rank {}{}{}", communicator.rank(), name.empty() ? "" : " of ", name);
    });
  } catch (...) {
    return "";
  }
}

}  // namespace

hcclResult_t report_current_error(const char* function, hcclComm_t comm, bool is_query) noexcept {
  const Error error = with_origin(current_error());
  try {
    *fmt::format_to_n(thread_error.data(), thread_error.size() - 1, "{}{}: {}", function, describe_caller(comm),
                      error.what())
         .out = '\0';
    auto& shared = process_local<ProcessError>();
    const LockGuard lock(shared.mutex);
    shared.text = thread_error;
    if (!is_log_configured()) apply_settings();  // the error has come before any init
  } catch (...) {
    // Without memory, only this thread has the text.
  }
  if (!is_query) {
    log(LogLevel::kWarn, "{}", thread_error.data());
    comm::CallGroup::set_group_error(error);
  }
  return error.code();
}

const char* last_error_text() noexcept {
  if (thread_error.front() != '\0') return thread_error.data();
  thread_local Text process_text{};
  try {
    auto& shared = process_local<ProcessError>();
    const LockGuard lock(shared.mutex);
    process_text = shared.text;
  } catch (...) {
    return "";
  }
  return process_text.data();
}

}  // namespace hccl::api
