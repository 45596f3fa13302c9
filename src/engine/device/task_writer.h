#pragma once

#include <cstring>

#include "engine/call/signature.h"
#include "engine/exec/addressing.h"
#include "platform/device/links.h"
#include "platform/device/program.h"

namespace hccl::engine {

// Plain records, one after another.
class Records {
 public:
  uint32_t bytes() const { return static_cast<uint32_t>(chunks_.size() * sizeof(gpu::Chunk)); }
  std::span<const gpu::Chunk> chunks() const { return chunks_; }

  // Returns the record's offset.
  template <class Record>
  uint32_t add(const Record& record) {
    const uint32_t offset = bytes();
    chunks_.resize(chunks_.size() + sizeof record / sizeof(gpu::Chunk));
    replace(offset, record);
    return offset;
  }
  template <class Record>
  void replace(uint32_t offset, const Record& record) {
    static_assert(sizeof record % sizeof(gpu::Chunk) == 0);
    std::memcpy(&chunks_[offset / sizeof(gpu::Chunk)], &record, sizeof record);
  }

 private:
  std::vector<gpu::Chunk> chunks_;
};

// What a call adds to a counter of its plan each time it runs.
struct CounterIncrement {
  Counter* counter;
  uint64_t amount;
};

// Flattens a plan and the buffers of one call into a gpu::Task.
class TaskWriter {
 public:
  struct Site {
    platform::DeviceLinks& links;
    std::byte* scratch;  // the first channel's
    uint32_t channels;
  };

  struct Summary {
    uint32_t channels = 1;  // that have a slice
    uint32_t waits = 0;     // about how often it will have to wait for a peer
  };

  // `index` becomes gpu::Task::call.
  static Summary write(Plan& plan, const Call& call, Signature signature, uint32_t index, const Site& site,
                       Records& records, std::vector<CounterIncrement>& increments);
  // For a collective of no elements, which only takes a number.
  static Summary write_empty(uint32_t index, Records& records);
  static Summary write_host_call(Records& records);

 private:
  TaskWriter(Plan& plan, const Call& call, Signature signature, const Site& site, Records& records);

  gpu::Task make_task(uint32_t index) const;
  gpu::Place place_of(algo::Buffer buffer, const algo::Part& part) const;
  gpu::Step make_step(const PlanStep& step) const;
  bool may_zero_copy(const PlanStep& step) const;
  void add_step(const PlanStep& step);
  void add_flush_step();

  Plan& plan_;
  const Call& call_;
  platform::Label label_;
  const Site& site_;
  Records& records_;
  SlicedView view_;
  size_t max_piece_length_;
  size_t slice_length_;
  size_t slices_;
  bool is_pipelined_;                 // some channel has more than one slice
  std::vector<gpu::Port> unflushed_;  // outputs whose credits the call must wait for
};

}  // namespace hccl::engine
