#include "engine/device/program.h"

#include <cassert>

#include "base/arithmetic.h"

namespace hccl::engine {

void Program::add_comm(const gpu::DeviceComm& comm) {
  comms_.push_back(comm);
  comms_.back().first_sequence = static_cast<uint32_t>(sequences_.size());
}

void Program::add_sequence(gpu::SequenceState* state, gpu::Cursor* saved_cursors) {
  assert(!comms_.empty());
  const auto comm = static_cast<uint32_t>((comms_.size() - 1) * sizeof(gpu::DeviceComm));
  sequences_.push_back({state, saved_cursors, comm, tasks_.bytes(), 0, 0, 1});
  ++comms_.back().sequence_count;
}

void Program::count_task(const TaskWriter::Summary& task) {
  assert(!sequences_.empty());
  gpu::Sequence& sequence = sequences_.back();
  ++sequence.task_count;
  sequence.channels = std::max(sequence.channels, task.channels);
  waits_ += task.waits;
}

platform::PinnedMemory Program::finish(gpu::Arguments& arguments, PinnedPool& pool) {
  const std::array sections{std::as_bytes(std::span(sequences_)), std::as_bytes(std::span(comms_)),
                            std::as_bytes(tasks_.chunks())};
  const auto first_comm = static_cast<uint32_t>(sections[0].size());
  const auto first_task = static_cast<uint32_t>(first_comm + sections[1].size());
  uint32_t cursors = 0;
  for (gpu::Sequence& sequence : sequences_) {
    comms_[sequence.comm / sizeof(gpu::DeviceComm)].cursor_count += sequence.channels;
    sequence.comm += first_comm;
    sequence.first_task += first_task;
    sequence.first_cursor = cursors;
    cursors += sequence.channels;
  }

  const uint32_t bytes = first_task + tasks_.bytes();
  platform::PinnedMemory pinned =
      bytes > gpu::Arguments::kMaxProgramBytes ? pool.allocate(bytes) : platform::PinnedMemory();
  std::byte* target = pinned.on_host ? pinned.on_host.get() : reinterpret_cast<std::byte*>(arguments.program);
  for (const std::span<const std::byte> section : sections) target = std::ranges::copy(section, target).out;
  arguments.pinned_program = reinterpret_cast<const gpu::Chunk*>(pinned.on_device);
  arguments.program_bytes = bytes;
  arguments.sequence_count = static_cast<uint32_t>(sequences_.size());
  arguments.cursor_count = cursors;
  return pinned;
}

uint32_t blocks_for(const gpu::Arguments& arguments, size_t max_blocks) {
  return static_cast<uint32_t>(divide_up(arguments.cursor_count, divide_up(arguments.cursor_count, max_blocks)));
}

}  // namespace hccl::engine
