#pragma once

#include <algorithm>
#include <vector>

namespace hccl::cli::report {

// The value that `share` of the others do not exceed, or the lower of two. There must be one. Reorders them.
inline double quantile(std::vector<double>& values, double share) {
  const auto chosen = values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

inline double median(std::vector<double>& values) { return quantile(values, 0.5); }

}  // namespace hccl::cli::report
