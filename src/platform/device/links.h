#pragma once

#include <atomic>
#include <optional>

#include "platform/device/ring.h"
#include "platform/link/transport.h"

namespace hccl::platform {

// The rings between a rank's device and its peers'. Devices have two lanes: kCollective and kPointToPoint.
class DeviceLinks {
 public:
  struct Link {
    gpu::Port input;  // has `allows_zero_copy` if the peer may send zero-copy
    gpu::Port output;
    bool is_proxied;  // a sent message survives this process only once its credit is back
  };

  virtual ~DeviceLinks() = default;

  // For the thread that holds the communicator. It waits for no peer.
  virtual const Link& link(int peer, Lane lane) = 0;

  // The rest is for the progress thread, which proxies the links that cross a network. None of it calls CUDA.
  virtual bool has_proxies() const noexcept = 0;
  // True if anything moved.
  virtual bool progress_proxies() = 0;
  // For a peer that has left: whether something that it sent may still be in flight.
  virtual bool may_still_deliver(int peer) = 0;
  virtual std::optional<Transport::LinkError> find_link_error() = 0;
};

// Words of pinned memory that a device uses too. Each release pairs with a kernel's poll, and each acquire with its
// fence.
template <class Word>
Word load_pinned(const Word& word) {
  return std::atomic_ref(const_cast<Word&>(word)).load(std::memory_order_acquire);
}
template <class Word>
void store_pinned(Word& word, std::type_identity_t<Word> value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

}  // namespace hccl::platform
