#pragma once

#include "platform/device/device.h"

namespace hccl::rma {

// Pinned bounce buffers between a device and links that cannot reach its memory. Each holds a fragment, and each
// direction has two, so that one is copied while the other is on the link.
class Staging {
 public:
  using Buffer = std::shared_ptr<const platform::PinnedMemory>;

  Staging(std::unique_ptr<platform::Device> device, size_t fragment_bytes) : device_(std::move(device)) {
    for (Pool* pool : {&outgoing_, &incoming_}) {
      for (Buffer& buffer : *pool) {
        buffer = std::make_shared<platform::PinnedMemory>(device_->allocate_pinned(fragment_bytes));
      }
    }
  }

  platform::Device& device() const { return *device_; }
  platform::DeviceQueue& queue() const { return device_->queue(); }
  // Null if all are taken. Each direction has its own pool, so that neither waits for the other.
  Buffer take_outgoing() const { return take(outgoing_); }
  Buffer take_incoming() const { return take(incoming_); }

 private:
  using Pool = std::array<Buffer, 2>;

  static Buffer take(const Pool& pool) {
    for (const Buffer& buffer : pool) {
      if (buffer.use_count() == 1) return buffer;
    }
    return nullptr;
  }

  std::unique_ptr<platform::Device> device_;
  Pool outgoing_;
  Pool incoming_;
};

}  // namespace hccl::rma
