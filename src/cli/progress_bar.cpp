#include "progress_bar.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace hccl::cli {

ProgressBar::ProgressBar(bool is_silent) : is_silent_(is_silent), has_terminal_(isatty(STDERR_FILENO) == 1) {}

void ProgressBar::show(double done, std::string_view task) {
  if (is_silent_ || !has_terminal_) return;
  constexpr size_t kCells = 30;
  done = std::clamp(done, 0.0, 1.0);
  const std::string filled(static_cast<size_t>(done * kCells), '#');
  const std::string line = fmt::format("[{:.<{}}] {:3.0f}% {}", filled, kCells, 100 * done, task);
  // A line that wraps could not be drawn over.
  winsize window{};
  const size_t columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
  fmt::print(stderr, "\r{}\033[K", line.substr(0, columns - 1));
  is_drawn_ = true;
}

void ProgressBar::print(std::string_view line) {
  if (is_silent_) return;
  erase();
  fmt::print("{}\n", line);
  (void)std::fflush(stdout);
}

void ProgressBar::erase() noexcept {
  if (is_drawn_) (void)std::fputs("\r\033[K", stderr);
  is_drawn_ = false;
}

}  // namespace hccl::cli
