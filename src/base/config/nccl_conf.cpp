#include "base/config/nccl_conf.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/process.h"
#include "base/small_file.h"
#include "base/text.h"

namespace hccl {
namespace {

constexpr auto kTuningHints = std::to_array<std::string_view>(
    {"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_P2P_LEVEL",
     "NCCL_NET_GDR_LEVEL", "NCCL_CROSS_NIC", "NCCL_NVLS_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_TOPO_FILE"});

// Container images, build systems and PyTorch use these.
constexpr auto kThirdPartyVariables = std::to_array<std::string_view>(
    {"NCCL_CONF_FILE", "NCCL_VERSION", "NCCL_HOME", "NCCL_ROOT", "NCCL_ROOT_DIR", "NCCL_INCLUDE_DIR", "NCCL_LIB_DIR",
     "NCCL_ASYNC_ERROR_HANDLING", "NCCL_BLOCKING_WAIT", "NCCL_DESYNC_DEBUG", "NCCL_ENABLE_TIMING"});

// NCCL asks the user database, which may not know a container's user.
std::string home_folder() {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(16 << 10);
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  return std::string(found && found->pw_dir ? found->pw_dir : variable_or_empty("HOME"));
}

bool is_variable_name(std::string_view name) {
  return !name.empty() &&
         lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

}  // namespace

std::vector<std::string> nccl_conf_paths() {
  if (const std::string_view list = variable_or_empty("HCCL_NCCL_CONF_FILES"); !list.empty()) {
    const std::vector<std::string_view> paths = split(list, ':');
    return {paths.begin(), paths.end()};
  }
  const std::string named(variable_or_empty("NCCL_CONF_FILE"));
  return {named.empty() ? home_folder() + "/.nccl.conf" : named, "/etc/nccl.conf"};
}

std::vector<Assignment> read_nccl_conf(const std::string& path, std::vector<std::string>& warnings) {
  // NCCL goes on without a file that it cannot read, and a job must not fail for another user's /etc/nccl.conf.
  if (access(path.c_str(), R_OK) != 0) {
    const bool is_named = !path.empty() && path == variable_or_empty("NCCL_CONF_FILE");
    if (is_named || access(path.c_str(), F_OK) == 0) {
      warnings.push_back(fmt::format("{} cannot be read, and has no effect", path));
    }
    return {};
  }
  const std::string bytes = read_small_file(path);
  if (bytes.find('\0') != std::string::npos) reject("{} is not plain text; save it as UTF-8", path);

  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::vector<Assignment> assignments;
  int number = 0;
  for (const std::string_view line :
       split(std::string_view(bytes).substr(bytes.starts_with(kByteOrderMark) ? 3 : 0), '\n')) {
    ++number;
    std::string place = fmt::format("{}:{}", path, number);
    if (line.find('\r') != std::string_view::npos) reject("{}: lines must end with LF or CRLF", place);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || !is_variable_name(line.substr(0, equals))) {
      warnings.push_back(fmt::format("{}: has no effect; write NAME=value, with no blanks and no `export`", place));
    } else {
      assignments.push_back(
          {std::string(line.substr(0, equals)), std::string(line.substr(equals + 1)), std::move(place)});
    }
  }
  return assignments;
}

bool is_safe_to_ignore(std::string_view variable) {
  return variable.starts_with("NCCL_TESTS_") ||
         std::ranges::count(kTuningHints, variable) + std::ranges::count(kThirdPartyVariables, variable) > 0;
}

}  // namespace hccl
