#pragma once

#include <span>
#include <string>

#include "advice.h"
#include "perf_runs.h"

// For a browser.
namespace hccl::cli::report {

std::string trace_page(const Analysis& analysis, std::span<const Advice> advice);
std::string perf_page(std::span<const PerfRun> runs);

}  // namespace hccl::cli::report
