#include "algorithms/scratch_map.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "algorithms/algorithm.h"
#include "algorithms/slicing.h"

namespace hccl {

ScratchMap::ScratchMap(const Schedule& schedule, Buffer buffer) {
  struct Lags {
    int least = INT_MAX;
    int most = 0;
  };
  std::vector<Lags> uses;
  for (const Step& step : schedule.steps) {
    for (const Part& part : step.parts) {
      if (part.read != buffer && part.write != buffer) continue;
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
    longest_ring_ = std::max(longest_ring_, length);
  }
}

// A deeper pipeline has shorter slices, and needs no more. Another root may give this rank another's place, where it
// holds at most one message for each stage that is under way.
size_t most_scratch_bytes(const Machine& machine, int rank) {
  constexpr DataType kWidestType = DataType::kFloat64;
  size_t most = machine.max_message_bytes;
  for (const Algorithm* algorithm : algorithms()) {
    for (const Recipe& recipe : algorithm->recipes) {
      const bool has_root = info(recipe.collective).has_root;
      const Schedule schedule = make_schedule(*algorithm, recipe.collective, *machine.graph, rank, has_root ? rank : 0);
      const Slicing slicing(schedule, recipe.collective, kWidestType, machine.max_message_bytes);
      const ScratchMap map(schedule);
      const size_t aside =
          recipe.collective == Collective::kAllReduce ? ScratchMap(schedule, Buffer::kOutput).slots() : 0;
      most = std::max(most, (map.slots() + aside) * slicing.slice_length() * info(kWidestType).size);
      if (has_root) most = std::max(most, map.longest_ring() * machine.max_message_bytes);
    }
  }
  return most;
}

}  // namespace hccl
