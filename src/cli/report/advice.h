#pragma once

#include <string>
#include <vector>

#include "analysis.h"

namespace hccl::cli::report {

struct Advice {
  enum class Topic { kFailure, kSpeed, kTrace };

  Topic topic;
  std::string finding;
  std::string remedy;
  double cost_us = 0;  // about how much of the run is at stake
};

// Failures, then what costs most, then what makes the trace less telling. Empty for a healthy run.
std::vector<Advice> advise(const Analysis& analysis);

inline constexpr std::string_view kNoAdvice = "Nothing to change: this trace shows no trouble that costs much time.";

}  // namespace hccl::cli::report
