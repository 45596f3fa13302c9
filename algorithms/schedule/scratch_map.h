#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "algorithms/tuning/cost_model.h"

namespace hccl::algo {

// Maps a rank's scratch pieces to slots of one slice each. Only a piece that the rank's steps name has slots. They form
// a ring, long enough for all the slices that the lags of those steps keep live at once.
class ScratchMap {
 public:
  ScratchMap() = default;
  // With kOutput, it maps the output staging buffer instead.
  explicit ScratchMap(const Schedule& schedule, Buffer buffer = Buffer::kScratch);

  size_t slots() const { return slots_; }
  size_t max_ring_length() const { return max_ring_length_; }
  uint32_t ring_length(int piece) const { return rings_[static_cast<size_t>(piece)].mask + 1; }
  size_t slot(int piece, size_t slice) const {
    assert(ring_length(piece) > 0);  // some step names the piece
    const Ring& ring = rings_[static_cast<size_t>(piece)];
    return ring.first + (slice & ring.mask);
  }

 private:
  struct Ring {
    uint32_t first = 0;
    uint32_t mask = 0;
  };

  std::vector<Ring> rings_;
  uint32_t slots_ = 0;
  uint32_t max_ring_length_ = 0;
};

// The slots of Buffer::kOutputStaging, which only an AllReduce may need.
size_t output_staging_slots(const Schedule& schedule, Collective collective);

// The most scratch that any choice needs on `rank`. It sizes memory that cannot be allocated on demand.
size_t max_scratch_bytes(const JobInfo& job_info, int rank);

}  // namespace hccl::algo
