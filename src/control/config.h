#pragma once

#include <hccl.h>

#include <string>

namespace hccl {

// What a hcclConfig_t means on host memory.
struct Config {
  bool blocking = true;
  std::string name;
};

// Reads a struct of any version. Null, and fields that are unset, give `defaults`.
Config read_config(const hcclConfig_t* config, Config defaults = {});

}  // namespace hccl
