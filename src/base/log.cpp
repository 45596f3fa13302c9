#include "base/log.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>

#include "base/fd.h"
#include "base/process.h"

namespace hccl {
namespace {

// One write() for each line, past stdio: lines of several ranks stay whole, and a fork duplicates no buffer.
class DescriptorSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void redirect(int standard_stream, const std::string& path) {
    const std::lock_guard lock(mutex_);
    standard_stream_ = standard_stream;
    if (path == path_) return;
    constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NONBLOCK;
    file_ = path.empty() ? Fd()
                         : Fd::open("open HCCL_DEBUG_FILE " + path, [&] { return open(path.c_str(), kFlags, 0666); });
    path_ = path;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    [[maybe_unused]] const ssize_t written = write(file_ ? file_.get() : standard_stream_, line.data(), line.size());
  }
  void flush_() override {}

  int standard_stream_ = STDERR_FILENO;
  std::string path_;
  Fd file_;
};

// Not in spdlog's registry, which belongs to the application.
struct Log {
  Log() { logger.set_pattern(host_name() + ":%P:%t HCCL %v"); }

  std::shared_ptr<DescriptorSink> sink = std::make_shared<DescriptorSink>();
  spdlog::logger logger{"hccl", sink};
};

std::atomic<bool> is_configured{false};
std::atomic<LogLevel> threshold{LogLevel::kWarn};

std::string expand(std::string_view pattern) {
  std::string path;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view code = pattern.substr(at, 2);
    if (code == "%h" || code == "%p") {
      path += code == "%h" ? host_name() : std::to_string(getpid());
      ++at;
    } else {
      path += pattern[at];
    }
  }
  return path;
}

}  // namespace

void configure_log(std::optional<LogLevel> level, const std::string& file) {
  is_configured = true;
  threshold = level.value_or(LogLevel::kWarn);
  process_local<Log>().sink->redirect(level ? STDOUT_FILENO : STDERR_FILENO, expand(file));
}

bool is_log_configured() noexcept { return is_configured; }

bool log_enabled(LogLevel level) noexcept { return level <= threshold.load(std::memory_order_relaxed); }

void write_log(LogLevel level, std::string_view text) {
  constexpr std::array kLabels{"", "VERSION", "WARN", "INFO", "TRACE"};
  process_local<Log>().logger.info("{} {}", kLabels[static_cast<size_t>(level)], text);
}

}  // namespace hccl
