#pragma once

#include <string_view>

namespace hccl::cli {

// Lines of results on standard output. If standard error is a terminal, a bar stays below them.
class ProgressBar {
 public:
  // A silent one prints nothing at all.
  explicit ProgressBar(bool is_silent);
  ~ProgressBar() { erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // `done` is from 0 to 1.
  void show(double done, std::string_view task);
  void print(std::string_view line);

 private:
  void erase() noexcept;

  bool is_silent_;
  bool has_terminal_;
  bool is_drawn_ = false;
};

}  // namespace hccl::cli
