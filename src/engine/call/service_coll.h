#pragma once

// Service collectives, as in UCC: the calls that the library makes for itself, on memory of its own. They run like a
// user's, but need no validation.

#include <span>

#include "engine/call/call.h"

namespace hccl::engine::service_coll {

// Replaces each value with its maximum over all ranks. That has the same bits in any order of reduction.
inline Call all_reduce_max(DataType type, std::span<std::byte> values) {
  return {.collective = Collective::kAllReduce,
          .type = type,
          .op = ReduceOp::kMax,
          .in_place = true,
          .count = values.size() / info(type).size,
          .input = values.data(),
          .output = values.data()};
}

// `all` has space for each rank's bytes. Error messages call it CommSplit.
inline Call all_gather(std::span<const std::byte> mine, std::span<std::byte> all) {
  return {.collective = Collective::kSplit, .count = mine.size(), .input = mine.data(), .output = all.data()};
}

// Reduces `token`. Error messages call it by the name of `collective`, which must be one that only synchronises.
inline Call barrier(Collective collective, std::byte& token) {
  return {.collective = collective, .in_place = true, .count = 1, .input = &token, .output = &token};
}

}  // namespace hccl::engine::service_coll
