#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "platform/device.h"

namespace hccl {

// Runs copies and reductions on a device, in order, after the call that asks for them has returned. All addresses are
// the device's. Once something has failed nothing more runs, and no later ticket is reached. One thread at a time.
class Queue {
 public:
  using Ticket = uint64_t;  // 0 has always been reached

  // What a Reduction leaves to its kernel.
  struct Arithmetic {
    DataType type;
    ReduceOp op;
    bool is_scalar_on_device;
  };

  virtual ~Queue() = default;

  virtual void copy(std::byte* target, const std::byte* source, size_t bytes) noexcept = 0;
  virtual void reduce(const Reduction& reduction, Arithmetic how, std::byte* target, size_t count) noexcept = 0;
  virtual void blend(const Blend& blend, DataType type, std::byte* target, const std::byte* sum,
                     size_t count) noexcept = 0;
  // Writes a counter in pinned memory, once the results of all earlier work can be seen. It may skip to a later value.
  virtual void signal(std::byte* word, uint32_t value) noexcept = 0;
  // Work may be held back, to be launched together with more, until this or mark().
  virtual void flush() noexcept = 0;

  // Is reached when all work so far has ended.
  virtual Ticket mark() noexcept = 0;
  virtual bool has_reached(Ticket ticket) const noexcept = 0;
  bool is_idle() noexcept { return has_reached(mark()); }

  virtual void throw_if_failed() = 0;
  // Makes all of this process's work on the device fail, so that whoever waits for any of it gets an error.
  virtual void trap() noexcept = 0;

  // From any thread, and without asking the driver: a number that changes with progress, or nothing while no marked
  // work is under way.
  virtual std::optional<uint64_t> pulse() const noexcept = 0;
};

// Stops the caller's streams at a communicator's calls until the host has run them. The device keeps the calls in
// order, also across streams and graphs, so at most one has arrived at any time.
class Gate {
 public:
  enum class State : uint8_t { kClear, kBusy, kDeviceFailed };

  virtual ~Gate() = default;

  // Three steps put a call on `streams`. A group takes each step on all its gates before the next, so that ranks which
  // share a stream all arrive before any holds it.
  //
  // True if the streams are being captured. The call then arrives at each replay, until some thread calls `forget`.
  virtual bool line_up(std::span<void* const> streams, std::function<void()> forget) = 0;
  virtual void announce(uint32_t call) = 0;  // not 0
  virtual void hold(uint32_t call) = 0;

  // These need no driver. 0 if no call has arrived.
  virtual uint32_t take_arrival() noexcept = 0;
  virtual void open(uint32_t call) noexcept = 0;
  // From any thread: for whichever call arrived last, taken or not.
  virtual void force_open() noexcept = 0;

  // Clear once every call that has been put on a stream, or launched in a graph, has passed.
  virtual State state() noexcept = 0;

  // Set from before a stream can stop here until none can. Freeing memory waits for all streams, so it is put off.
  virtual void set_in_use(bool is_in_use) noexcept = 0;
};

// These live as long as any copy of their pointer, and may be dropped on any thread.
using DeviceMemory = std::shared_ptr<std::byte>;

struct PinnedMemory {
  std::shared_ptr<std::byte> on_host;
  std::byte* on_device = nullptr;

  std::byte* device_address(const void* host_address) const {
    return on_device + (static_cast<const std::byte*>(host_address) - on_host.get());
  }
};

// A device whose memory the CPU cannot touch, as one communicator sees it. Whatever acquires something may wait for the
// whole device, so it belongs in init.
class Accelerator {
 public:
  // Names device memory to the other ranks of this host.
  using Key = std::array<std::byte, 96>;

  virtual ~Accelerator() = default;

  virtual Queue& queue() = 0;
  virtual std::unique_ptr<Gate> make_gate() = 0;

  virtual DeviceMemory allocate(size_t bytes) = 0;
  virtual PinnedMemory allocate_pinned(size_t bytes) = 0;
  virtual PinnedMemory pin(const std::shared_ptr<std::byte>& memory, size_t bytes) = 0;

  virtual Key share(const DeviceMemory& memory) = 0;
  // Null if this device has no access to it.
  virtual DeviceMemory open(const Key& key) = 0;

  // Whether the address is of device memory, or of host memory that has been pinned.
  virtual bool knows(const void* address) const = 0;
};

}  // namespace hccl
