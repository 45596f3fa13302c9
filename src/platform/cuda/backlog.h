#pragma once

#include <array>
#include <span>

#include "platform/cuda/copies.h"
#include "platform/cuda/driver_api.h"

namespace hccl::cuda {

// Work that a queue holds back, so that the driver gets it in two calls: all the copies at once, then the signals.
// A call costs the host about as long as the device takes to copy 8 MiB.
class Backlog {
 public:
  // Each is false, and adds nothing, if what is here has to run first.
  [[nodiscard]] bool add(const Copy& copy) noexcept;
  [[nodiscard]] bool add_signal(Address word, uint32_t value) noexcept;

  Copies& copies() { return copies_; }
  std::span<StreamWrite> signals() { return {signals_.data(), signal_count_}; }
  bool is_empty() const { return copies_.count == 0 && signal_count_ == 0; }
  void clear() { copies_.count = signal_count_ = 0; }

 private:
  Copies copies_{};
  std::array<StreamWrite, size_t{2} * Copies::kMost> signals_{};
  uint32_t signal_count_ = 0;
};

}  // namespace hccl::cuda
