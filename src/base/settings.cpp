#include "base/settings.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace hccl {
namespace {

using Value = std::string_view;

template <class T>
T one_of(Value value, std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string wanted = lower_case(value);
  std::vector<std::string_view> names;
  for (const auto& [name, choice] : choices) {
    if (name == wanted) return choice;
    names.push_back(name);
  }
  throw Error(hcclInvalidArgument, "use one of {}", fmt::join(names, ", "));
}

int64_t integer(Value value, int64_t least, int64_t most) {
  const std::optional<int64_t> number = parse_integer(value);
  if (!number || *number < least || *number > most) reject("use a whole number from {} to {}", least, most);
  return *number;
}

Duration seconds(Value value, bool zero_allowed) {
  constexpr double kCentury = 3e9;  // more would overflow a deadline
  const std::optional<double> number = parse_number(value);
  if (!number || *number < 0 || (*number == 0 && !zero_allowed)) reject("use a positive number of seconds");
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(*number, kCentury)));
}

template <std::string Settings::*kField>
void text(Settings& settings, Value value) {
  settings.*kField = value;
}

void parse_debug(Settings& settings, Value value) {
  using enum LogLevel;
  settings.log_level = one_of<LogLevel>(
      value,
      {{"none", kNone}, {"version", kVersion}, {"warn", kWarn}, {"info", kInfo}, {"abort", kInfo}, {"trace", kTrace}});
}

void parse_protocols(Settings& settings, Value value) {
  if (value.find(':') != Value::npos) reject("protocols belong to links, which all collectives share; give one list");
  const bool excludes = value.starts_with('^');
  Protocols& allowed = settings.protocols = {excludes, excludes, excludes};
  for (const Value name : split(value.substr(excludes ? 1 : 0), ',')) {
    *one_of<bool*>(name, {{"ll", &allowed.ll}, {"ll128", &allowed.ll128}, {"simple", &allowed.simple}}) = !excludes;
  }
  if (!allowed.ll && !allowed.ll128 && !allowed.simple) reject("leave at least one protocol");
}

void parse_transports(Settings& /*settings*/, Value value) {
  bool has_shm = false;
  for (const Value name : split(value, ',')) {
    has_shm |= one_of<bool>(name, {{"shm", true}, {"tcp", false}, {"verbs", false}, {"pcie", false}});
  }
  if (!has_shm) reject("include shm, the only transport in this release");
}

void parse_deterministic(Settings& settings, Value value) {
  settings.strict_order = one_of<bool>(value, {{"strict", true}, {"true", false}, {"false", false}});
}

void parse_blocking(Settings& settings, Value value) { settings.blocking = integer(value, 0, 1) == 1; }

void parse_single_copy(Settings& settings, Value value) {
  using enum SingleCopy;
  settings.single_copy = one_of<SingleCopy>(value, {{"auto", kAuto}, {"on", kOn}, {"off", kOff}});
}

void parse_kernels(Settings& settings, Value value) {
  using enum InstructionSet;
  settings.widest_kernels =
      one_of<InstructionSet>(value, {{"baseline", kBaseline}, {"avx2", kAvx2}, {"avx512", kAvx512}});
}

// These are read together with the other launchers' variables.
void read_by_launcher_code(Settings& /*settings*/, Value /*value*/) {}

constexpr auto kSpecs = std::to_array<SettingSpec>({
    {"ALGO", "", "Algorithms that the tuner may choose from, as `[collective:][^]name,name;...`.",
     text<&Settings::algorithms>, text<&Settings::algorithms>},
    {"PROTO", "ll,ll128,simple", "Protocols that links may use; a leading `^` excludes.", parse_protocols,
     parse_protocols},
    {"DETERMINISTIC", "true",
     "`strict` sums in rank order, whatever the message size. `true` and `false` both give the same bits on each run.",
     parse_deterministic},
    {"BUFFSIZE", "4", "Target size of a rank's shared-memory pool, in MiB. `NCCL_BUFFSIZE` is in bytes.",
     [](Settings& settings, Value value) {
       settings.pool_bytes = static_cast<size_t>(integer(value, 1, 1 << 20)) << 20;
     },
     [](Settings& settings, Value value) { settings.pool_bytes = static_cast<size_t>(integer(value, 1, 1LL << 40)); }},
    {"TRANSPORTS", "shm", "Allowed transports. The list must include `shm`.", parse_transports},
    {"SINGLE_COPY", "auto", "Whether peers read large plain buffers by cross-memory attach: `auto`, `on` or `off`.",
     parse_single_copy},
    {"KERNELS", "avx512", "The widest kernels to use, if the CPU has them: `baseline`, `avx2` or `avx512`.",
     parse_kernels},
    {"CONNECT_TIMEOUT", "120", "Seconds that init waits for all ranks.",
     [](Settings& settings, Value value) { settings.connect_timeout = seconds(value, false); }},
    {"EXEC_TIMEOUT", "1800", "Seconds that a call may make no progress; 0 is for ever.",
     [](Settings& settings, Value value) { settings.exec_timeout = seconds(value, true); }},
    {"COMM_BLOCKING", "", "0 or 1; overrides `blocking` in the config struct.", parse_blocking, parse_blocking},
    {"COMM_ID", "", "`host:port` or `[ipv6]:port` where rank 0 listens during init, in place of a passed id.",
     text<&Settings::root_address>, text<&Settings::root_address>},
    {"JOB_TOKEN", "", "A text that ranks must share to be admitted through `HCCL_COMM_ID` or a launcher.",
     text<&Settings::job_token>},
    {"SOCKET_IFNAME", "lo",
     "Interface on which `hcclGetUniqueId` listens: a list of prefixes; a leading `^` excludes, `=` means exact names.",
     text<&Settings::interfaces>, text<&Settings::interfaces>},
    {"HOSTID", "", "Ranks with different values count as being on different hosts.", text<&Settings::host_id>,
     text<&Settings::host_id>},
    {"RANK", "", "This process's rank, for `hcclCommInitFromEnv`. `hccl run` sets it.", read_by_launcher_code},
    {"WORLD_SIZE", "", "The number of ranks, for `hcclCommInitFromEnv`. `hccl run` sets it.", read_by_launcher_code},
    {"JOB_ID", "", "A name that tells this job from others on the host, for `hcclCommInitFromEnv`. `hccl run` sets it.",
     read_by_launcher_code},
    {"DEBUG", "", "`none`, `version`, `warn`, `info` or `trace`, to stdout. Unset, warnings and errors go to stderr.",
     parse_debug, parse_debug},
    {"DEBUG_FILE", "", "File for the log; `%h` is the host and `%p` the process id.", text<&Settings::log_file>,
     text<&Settings::log_file>},
});

// An empty variable counts as unset.
bool read_variable(Settings& settings, const std::string& variable, SettingSpec::Parser parse) {
  const char* value = std::getenv(variable.c_str());
  if (!parse || !value || *value == '\0') return false;
  try {
    parse(settings, value);
  } catch (const Error& expected) {
    if (!settings.unreadable) {
      settings.unreadable = Error(hcclInvalidArgument, "{}={} cannot be used: {}", variable, value, expected.what());
    }
    return false;
  }
  return true;
}

void say_once(const Settings& settings) {
  struct Warned {
    std::mutex mutex;
    bool has_banner = false;
    std::set<std::string> names;
  };
  auto& warned = process_local<Warned>();
  const std::lock_guard lock(warned.mutex);
  if (settings.log_level && !std::exchange(warned.has_banner, true)) log(LogLevel::kVersion, "hccl {}", HCCL_RELEASE);
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view assignment = *entry;
    if (!assignment.starts_with("HCCL_")) continue;
    const std::string_view name = assignment.substr(5, assignment.find('=') - 5);
    const SettingSpec& nearest =
        *std::ranges::min_element(kSpecs, {}, [&](const SettingSpec& spec) { return edit_distance(name, spec.name); });
    if (nearest.name != name && warned.names.emplace(name).second) {
      log(LogLevel::kWarn, "HCCL_{} is not a setting and has no effect; the nearest is HCCL_{}", name, nearest.name);
    }
  }
}

}  // namespace

std::span<const SettingSpec> setting_specs() { return kSpecs; }

Settings read_settings() {
  Settings settings;
  for (const SettingSpec& spec : kSpecs) {
    const bool is_set = read_variable(settings, fmt::format("HCCL_{}", spec.name), spec.parse) ||
                        read_variable(settings, fmt::format("NCCL_{}", spec.name), spec.parse_nccl);
    if (!is_set && !spec.fallback.empty()) spec.parse(settings, spec.fallback);
  }
  return settings;
}

Settings apply_settings() {
  Settings settings = read_settings();
  try {
    configure_log(settings.log_level, settings.log_file);
  } catch (const Error& error) {
    if (!settings.unreadable) settings.unreadable = error;
  }
  say_once(settings);
  return settings;
}

}  // namespace hccl
