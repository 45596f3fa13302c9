#include "base/config/settings.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/config/config_file.h"
#include "base/config/nccl_conf.h"
#include "base/config/origin.h"
#include "base/config/setting_table.h"
#include "base/mutex.h"
#include "base/process.h"
#include "base/standard_descriptors.h"

namespace hccl {
namespace {

using Assignments = std::vector<Assignment>;

std::string place_prefix(const std::string& place) { return place.empty() ? "" : place + ": "; }

void record_unreadable(Settings& settings, const Error& error) {
  if (!settings.unreadable) settings.unreadable = error;
}

Assignments read_environment(std::string_view prefix) {
  Assignments found;
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (text.starts_with(prefix) && equals != std::string_view::npos) {
      found.push_back({std::string(text.substr(0, equals)), std::string(text.substr(equals + 1)), ""});
    }
  }
  return found;
}

// The assignments of all sources, in order of precedence. An empty value counts as unset.
Assignments gather(Settings& settings) {
  Assignments all;
  const auto add = [&](auto read) {
    try {
      for (Assignment& given : read()) {
        if (!given.value.empty()) all.push_back(std::move(given));
      }
    } catch (const Error& error) {
      record_unreadable(settings, error);
    }
  };
  add([] { return read_environment("HCCL_"); });
  add([] { return read_environment("NCCL_"); });
  if (const std::string path(variable_or_empty("HCCL_CONFIG_FILE")); !path.empty()) {
    add([&] { return read_config_file(path); });
  }
  for (const std::string& path : nccl_conf_paths()) add([&] { return read_nccl_conf(path, settings.nccl_warnings); });
  return all;
}

// Null if `given` is not this setting.
SettingSpec::Parser parser_for(const Assignment& given, const SettingSpec& spec) {
  const bool is_ours = given.variable.starts_with("HCCL_");
  if ((!is_ours && !given.variable.starts_with("NCCL_")) || given.setting() != spec.name) return nullptr;
  if (!is_ours) return spec.parse_nccl;
  return spec.parse != read_elsewhere || given.place.empty() ? spec.parse : nullptr;
}

void warn_of_unknown_settings(Settings& settings, const Assignments& all) {
  std::set<std::string> foreign;
  for (const Assignment& given : all) {
    if (std::ranges::any_of(setting_specs(), [&](const SettingSpec& spec) { return parser_for(given, spec); })) {
      continue;
    }
    if (!given.variable.starts_with("HCCL_")) {
      if (is_safe_to_ignore(given.variable)) continue;
      foreign.insert(given.place.empty() ? given.variable : fmt::format("{} ({})", given.variable, given.place));
    } else if (is_only_for_npus(given.setting())) {
      continue;
    } else if (const SettingSpec& nearest = setting_nearest_to(given.setting()); nearest.name == given.setting()) {
      settings.warnings.push_back(
          fmt::format("{}{} can be set only in the environment", place_prefix(given.place), given.variable));
    } else {
      settings.warnings.push_back(fmt::format("{}{} is not a setting and has no effect; the nearest is HCCL_{}",
                                              place_prefix(given.place), given.variable, nearest.name));
    }
  }
  if (!foreign.empty()) {
    settings.nccl_warnings.push_back(fmt::format("these have no effect on hccl: {}", fmt::join(foreign, ", ")));
  }
}

bool take(Settings& settings, const SettingSpec& spec, const Assignment& given) {
  const SettingSpec::Parser parse = parser_for(given, spec);
  if (!parse) return false;
  try {
    parse(settings, given.value);
  } catch (const Error& expected) {
    record_unreadable(settings, Error(hcclInvalidArgument, "{}{}={:.200} cannot be used: {}", place_prefix(given.place),
                                      given.variable, given.value, expected.what()));
    return false;
  }
  settings.assignments.push_back(given);
  return true;
}

void resolve(Settings& settings, const Assignments& all) {
  for (const SettingSpec& spec : setting_specs()) {
    const bool is_set = std::ranges::any_of(all, [&](const Assignment& given) { return take(settings, spec, given); });
    if (!is_set && !spec.fallback.empty()) spec.parse(settings, spec.fallback);
  }
}

Settings resolved_anew(const Settings& settings, const Assignments& all) {
  Settings changed;
  changed.unreadable = settings.unreadable;
  changed.documents = settings.documents;
  resolve(changed, all);
  return changed;
}

void log_settings_once(const Settings& settings) {
  struct Said {
    Mutex mutex;
    bool has_banner GUARDED_BY(mutex) = false;
    std::set<std::string> lines GUARDED_BY(mutex);
  };
  auto& said = process_local<Said>();
  const LockGuard lock(said.mutex);
  const auto say = [&](const LogHead& head, const std::string& line) REQUIRES(said.mutex) {
    if (log_enabled(head) && said.lines.insert(line).second) log(head, "{}", line);
  };
  const bool is_nccl = dialect() == Dialect::kNccl;
  if (settings.log_level && !said.has_banner) {
    said.has_banner = true;
    if (is_nccl) {
      log(LogLevel::kVersion, "NCCL version {}.{}.{}+hccl{}", HCCL_MAJOR, HCCL_MINOR, HCCL_PATCH, HCCL_RELEASE);
    } else {
      log(LogLevel::kVersion, "hccl {}", HCCL_RELEASE);
    }
  }
  for (const std::string& line : settings.warnings) say(LogLevel::kWarn, line);
  for (const std::string& line : settings.nccl_warnings) {
    if (is_nccl) say(LogLevel::kWarn, line);
  }
  for (const Assignment& given : settings.assignments) say({LogLevel::kInfo, kLogEnv}, given.describe());
}

}  // namespace

std::string Assignment::shown_value() const { return setting() == "JOB_TOKEN" ? "(hidden)" : value.substr(0, 100); }

std::string Assignment::describe() const {
  return fmt::format("{}={}{}", variable, shown_value(), place.empty() ? "" : " (" + place + ")");
}

const Assignment* Settings::assignment_of(std::string_view setting) const {
  const auto found = std::ranges::find(assignments, setting, &Assignment::setting);
  return found == assignments.end() ? nullptr : &*found;
}

Settings read_settings() {
  Settings settings;
  const Assignments all = gather(settings);
  warn_of_unknown_settings(settings, all);
  resolve(settings, all);
  return settings;
}

Settings with_callers_values(const Settings& settings, std::span<const Assignment> from_caller) {
  Assignments all = settings.assignments;
  if (std::erase_if(all, [](const Assignment& given) { return given.is_callers; }) == 0 && from_caller.empty()) {
    return settings;
  }
  all.insert(all.end(), from_caller.begin(), from_caller.end());
  return resolved_anew(settings, all);
}

Settings with_overrides(const Settings& settings, std::span<const Assignment> overrides) {
  if (overrides.empty()) return settings;
  Assignments all = settings.assignments;
  all.insert(all.begin(), overrides.begin(), overrides.end());
  return resolved_anew(settings, all);
}

Settings apply_settings() {
  reserve_standard_descriptors();  // for hwloc, the resolver and the drivers, which init is about to call
  Settings settings = read_settings();
  remember_origins(settings);
  try {
    configure_log(settings.log_level, settings.log_topics, settings.log_file);
  } catch (const Error& error) {
    record_unreadable(settings, error);
  }
  log_settings_once(settings);
  return settings;
}

}  // namespace hccl
