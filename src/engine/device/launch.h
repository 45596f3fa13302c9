#pragma once

#include "engine/device/task_writer.h"
#include "engine/fusion/batch.h"

namespace hccl::engine {

// What the host keeps of one communicator's part of a program, to name and count its calls.
struct Launch {
  struct Entry {
    Signature signature;  // without its number, which the device gives it
    Plan* plan;           // null for an empty collective
    size_t bytes;
  };

  std::vector<Entry> calls;  // the collectives come first
  uint32_t collective_count = 0;
  std::vector<CounterIncrement> increments;
  Batch window_calls;  // which the host runs when the kernel asks
  platform::PinnedMemory program;
  bool is_in_graph = false;
  bool is_critical = false;
};

}  // namespace hccl::engine
