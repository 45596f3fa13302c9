#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hccl::cli {

// A file that is replaced whole or not at all.
class OutputFile {
 public:
  // Throws at once if it could not be written, so that no work is done in vain.
  explicit OutputFile(std::string path);

  void replace_with(std::string_view text) const;

 private:
  std::string name_;              // as the user gave it
  std::filesystem::path target_;  // past any links
};

}  // namespace hccl::cli
