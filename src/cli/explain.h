#pragma once

#include <string>

namespace hccl::cli {

struct ExplainOptions {
  std::string collective;
  std::string bytes;
  std::string type = "float32";
  std::string op = "sum";
  int ranks = 2;
  double cpus = 0;  // 0: those that this process may use
};

// Prints what the tuner would choose under the current settings, and what it passes over.
void explain(const ExplainOptions& options);

}  // namespace hccl::cli
