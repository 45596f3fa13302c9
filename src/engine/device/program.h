#pragma once

#include "engine/device/pinned_pool.h"
#include "engine/device/task_writer.h"

namespace hccl::engine {

// Assembles the communicators, sequences and tasks of one launch; see platform/device/program.h.
class Program {
 public:
  // A sequence belongs to the latest communicator, and a task to the latest sequence. The counts in `comm` need not be
  // filled in.
  void add_comm(const gpu::DeviceComm& comm);
  void add_sequence(gpu::SequenceState* state, gpu::Cursor* saved_cursors);
  Records& tasks() { return tasks_; }
  // Call this after each task that has been written to tasks().
  void count_task(const TaskWriter::Summary& task);

  uint32_t waits() const { return waits_; }

  // Nothing may be added afterwards. The result is null, or must outlive all launches with `arguments`.
  platform::PinnedMemory finish(gpu::Arguments& arguments, PinnedPool& pool);

 private:
  std::vector<gpu::DeviceComm> comms_;
  std::vector<gpu::Sequence> sequences_;  // their offsets count from the first communicator, and the first task
  Records tasks_;
  uint32_t waits_ = 0;
};

// The fewest thread blocks with which no block has more cursors than it would with `max_blocks`.
uint32_t blocks_for(const gpu::Arguments& arguments, size_t max_blocks);

}  // namespace hccl::engine
