#include "output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/fd.h"

namespace hccl::cli {
namespace {

// A new file beside the target, which is removed unless it has taken the target's place.
struct Draft {
  Draft(const std::filesystem::path& target, std::string_view action)
      : path(target.parent_path() / ".hccl-XXXXXX"),
        file(Fd::open(action, [&] { return mkostemp(path.data(), O_CLOEXEC); })) {}
  ~Draft() { unlink(path.c_str()); }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  std::string path;
  Fd file;
};

mode_t permissions_for(const std::filesystem::path& target) {
  if (struct stat old{}; stat(target.c_str(), &old) == 0) return old.st_mode & 0777;
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

OutputFile::OutputFile(std::string path) : name_(std::move(path)) {
  const std::string action = "write " + name_;
  std::error_code error;
  target_ = std::filesystem::absolute(name_, error);
  if (!error) target_ = std::filesystem::weakly_canonical(target_, error);
  if (error) throw system_error(action, error.value());
  if (std::filesystem::exists(target_)) {
    if (!std::filesystem::is_regular_file(target_)) reject("{} is not a regular file; name another", name_);
    check_system(access(target_.c_str(), W_OK), action);
  }
  const Draft trial(target_, action);
}

void OutputFile::replace_with(std::string_view text) const {
  const std::string action = "write " + name_;
  const Draft draft(target_, action);
  while (!text.empty()) {
    text.remove_prefix(static_cast<size_t>(check_system(write(draft.file.get(), text.data(), text.size()), action)));
  }
  check_system(fchmod(draft.file.get(), permissions_for(target_)), action);
  check_system(fsync(draft.file.get()), action);
  check_system(std::rename(draft.path.c_str(), target_.c_str()), action);
}

}  // namespace hccl::cli
