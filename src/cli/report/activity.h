#pragma once

#include <map>
#include <vector>

#include "trace.h"

namespace hccl::cli::report {

// How some time divides. In the rest, the program computes and no call runs.
struct TimeSplit {
  double communicating = 0;  // the program is blocked, and all ranks have arrived
  double waiting = 0;        // it is blocked, and some have not
  double hidden = 0;         // it goes on beside a queued call

  double blocked() const { return communicating + waiting; }
};

// What one rank did when, on all its communicators.
struct Activity {
  Span extent;
  bool is_aligned = true;
  Spans busy;     // a call runs
  Spans blocked;  // the program is in a blocking call, or waits for queued ones
  Spans hidden;   // busy, and not blocked
  Spans early;    // in a collective that some rank has not reached
  Spans waiting;  // early and blocked

  // The time outside calls up to a moment, from an arbitrary origin.
  double idle_before(double moment) const { return moment - busy.length_before(moment); }
  TimeSplit split(Span span) const;
  void set_early(std::vector<Span> spans);
};

// By rank in the job.
using Activities = std::map<int, Activity>;

// All but `early` and `waiting`, which need the ranks' calls matched.
Activities find_activities(const Trace& trace);

// The time that the trace covers on rank 0's clock, or else on that of the rank that ran longest.
Span find_extent(const Activities& activities);

}  // namespace hccl::cli::report
