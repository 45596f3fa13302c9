#pragma once

#include "platform/cuda/driver.h"
#include "platform/device/device.h"

namespace hccl::cuda {

// These implement the functions of Device that have the same names.
platform::DeviceMemory allocate(const Context& context, size_t bytes);
platform::PinnedMemory allocate_pinned(const Context& context, size_t bytes);
platform::PinnedMemory pin(const Context& context, const std::shared_ptr<std::byte>& memory, size_t bytes);
platform::Device::IpcKey share(const Context& context, const platform::DeviceMemory& memory);
platform::DeviceMemory open(const Context& context, const platform::Device::IpcKey& key);

// With `context` current: whether the address is of its device's own memory.
bool is_on_device(const Context& context, const void* address);
// For share(): the caller's allocation that holds all of `memory`. Null if other processes cannot open it.
platform::DeviceMemory allocation_around(const Context& context, std::span<const std::byte> memory);

// For hcclMemAlloc and hcclMemFree, which act at once. False if the address is not from here.
void* allocate_for_caller(int ordinal, size_t bytes);
bool free_for_caller(void* address);

}  // namespace hccl::cuda
