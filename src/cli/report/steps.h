#pragma once

#include <vector>

#include "activity.h"

namespace hccl::cli::report {

struct TrainingStep {
  Span span;
  double calls = 0;
  double bytes = 0;
};

// As one rank saw them: the first of those with most marks.
struct TrainingSteps {
  int job_rank = 0;
  bool are_flushes = false;  // for want of step marks
  std::vector<TrainingStep> all;

  // The one of median length. There must be one.
  size_t typical() const;
};

// The first step starts with that rank's first event.
TrainingSteps find_steps(const Trace& trace, const Activities& activities);

}  // namespace hccl::cli::report
