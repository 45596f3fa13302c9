#pragma once

// What the entries of hixl.h share.

#include "api/guard.h"
#include "base/handles.h"
#include "hixl/endpoint.h"

namespace hccl::hixl {

inline std::shared_ptr<Endpoint> find(hixlEndpoint_t handle) { return HandleMap<Endpoint>::find(handle, "endpoint"); }
inline std::shared_ptr<Connection> find(hixlPeer_t handle) { return HandleMap<Connection>::find(handle, "peer"); }

inline std::string checked_name(const char* name) {
  constexpr size_t kMaxNameBytes = 255;
  const size_t length = strnlen(api::required(name, "name"), kMaxNameBytes + 1);
  if (length == 0 || length > kMaxNameBytes) reject("a name has 1 to {} bytes", kMaxNameBytes);
  return name;
}

template <class T>
std::span<T> checked_array(T* items, size_t count, const char* name) {
  if (count > 0) api::required(items, name);
  return {items, engine::checked_bytes(count, 1)};
}

// Gives the caller a handle on the transfer that `start` starts. With a null `handle`, it waits for the transfer.
template <class Start>
void run_transfer(hixlTransfer_t* handle, Start start) {
  if (handle) *handle = nullptr;
  const std::shared_ptr<Completion> completion = start();
  try {
    if (handle) *handle = static_cast<hixlTransfer_t>(HandleMap<Completion>::add(completion));
  } catch (const std::bad_alloc&) {
    completion->await(kForEver);  // after an error, nothing may touch the caller's memory
    throw;
  }
  if (!handle) completion->await(kForEver);
}

}  // namespace hccl::hixl
