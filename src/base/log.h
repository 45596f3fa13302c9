#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

namespace hccl {

enum class LogLevel { kNone, kVersion, kWarn, kInfo, kTrace };

// With no level, warnings and errors go to stderr. With one, lines go to `file`, or else to stdout as NCCL's do.
void configure_log(std::optional<LogLevel> level, const std::string& file);

bool is_log_configured() noexcept;
bool log_enabled(LogLevel level) noexcept;
void write_log(LogLevel level, std::string_view text);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) noexcept {
  try {
    if (log_enabled(level)) write_log(level, fmt::format(format, std::forward<Args>(args)...));
  } catch (...) {
    // A line that cannot be written must not fail the call that wrote it.
  }
}

}  // namespace hccl
