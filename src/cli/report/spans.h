#pragma once

#include <vector>

namespace hccl::cli::report {

// In microseconds, like every time in a report.
struct Span {
  double start = 0;
  double end = 0;

  double length() const { return end - start; }
};

// A set of moments. Time that several spans cover counts once.
class Spans {
 public:
  Spans() = default;
  explicit Spans(std::vector<Span> spans);

  double length() const { return lengths_up_to_.empty() ? 0 : lengths_up_to_.back(); }
  double length_before(double moment) const;
  double length_within(Span span) const { return length_before(span.end) - length_before(span.start); }

  Spans without(const Spans& other) const;
  Spans within(const Spans& other) const { return without(without(other)); }

 private:
  std::vector<Span> spans_;            // in order, and apart
  std::vector<double> lengths_up_to_;  // the end of each
};

}  // namespace hccl::cli::report
