#include "algorithms/scratch_map.h"

#include <algorithm>
#include <bit>
#include <climits>

namespace hccl {

ScratchMap::ScratchMap(const Schedule& schedule) {
  struct Lags {
    int least = INT_MAX;
    int most = 0;
  };
  std::vector<Lags> uses;
  for (const Step& step : schedule.steps) {
    for (const Part& part : step.parts) {
      if (part.read != Buffer::kScratch && part.write != Buffer::kScratch) continue;
      const auto piece = static_cast<size_t>(part.piece);
      uses.resize(std::max(uses.size(), piece + 1));
      uses[piece] = {std::min(uses[piece].least, step.lag), std::max(uses[piece].most, step.lag)};
    }
  }
  for (const Lags& lags : uses) {
    const uint32_t length =
        lags.least > lags.most ? 0 : std::bit_ceil(static_cast<uint32_t>(lags.most - lags.least + 1));
    rings_.push_back({slots_, length - 1});
    slots_ += length;
  }
}

}  // namespace hccl
