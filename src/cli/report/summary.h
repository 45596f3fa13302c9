#pragma once

#include <span>
#include <string>

#include "advice.h"
#include "perf_runs.h"

// For a terminal.
namespace hccl::cli::report {

std::string trace_summary(const Analysis& analysis, std::span<const Advice> advice);
std::string perf_summary(std::span<const PerfRun> runs);

}  // namespace hccl::cli::report
