#include "base/error.h"

#include <sys/resource.h>

#include <cerrno>
#include <system_error>

namespace hccl {
namespace {

// Copies of an exception share its text, so this one can be handed out when allocation fails.
const Error& out_of_memory() {
  static const auto* const error = new Error(hcclSystemError, "out of memory; free some, or raise the memory limit");
  return *error;
}
[[maybe_unused]] const Error& made_at_load = out_of_memory();

std::string advice(int error_number) {
  if (error_number == EMFILE) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return fmt::format("; the limit on open files is {}: raise it with `ulimit -n`", limit.rlim_cur);
  }
  if (error_number == ENOMEM || error_number == ENOSPC) return "; free some memory, or raise the memory limit";
  return "";
}

Error translate() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::system_error& error) {
    return {hcclSystemError, "{}{}", error.what(), advice(error.code().value())};
  } catch (const std::exception& error) {
    return {hcclInternalError, "{}; please report this as a fault in hccl", error.what()};
  }
}

}  // namespace

Error system_error(std::string_view action, int error_number) {
  return {hcclSystemError, "cannot {}: {}{}", action, std::generic_category().message(error_number),
          advice(error_number)};
}

long check_system(long result, std::string_view action) {
  if (result < 0) throw system_error(action, errno);
  return result;
}

Error current_error() noexcept {
  try {
    return translate();
  } catch (...) {
    return out_of_memory();
  }
}

}  // namespace hccl
