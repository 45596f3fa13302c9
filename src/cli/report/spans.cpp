#include "spans.h"

#include <algorithm>

namespace hccl::cli::report {

Spans::Spans(std::vector<Span> spans) {
  std::ranges::sort(spans, {}, &Span::start);
  for (const Span& span : spans) {
    if (!spans_.empty() && span.start <= spans_.back().end) {
      spans_.back().end = std::max(spans_.back().end, span.end);
    } else if (span.length() > 0) {
      spans_.push_back(span);
    }
  }
  lengths_up_to_.reserve(spans_.size());
  for (const Span& span : spans_) lengths_up_to_.push_back(length() + span.length());
}

double Spans::length_before(double moment) const {
  const auto begun = static_cast<size_t>(std::ranges::lower_bound(spans_, moment, {}, &Span::start) - spans_.begin());
  return begun == 0 ? 0 : lengths_up_to_[begun - 1] - std::max(0.0, spans_[begun - 1].end - moment);
}

Spans Spans::without(const Spans& other) const {
  std::vector<Span> kept;
  for (Span rest : spans_) {
    auto hole = std::ranges::upper_bound(other.spans_, rest.start, {}, &Span::end);
    for (; hole != other.spans_.end() && hole->start < rest.end; ++hole) {
      if (hole->start > rest.start) kept.push_back({rest.start, hole->start});
      rest.start = hole->end;
    }
    if (rest.length() > 0) kept.push_back(rest);
  }
  return Spans(std::move(kept));
}

}  // namespace hccl::cli::report
