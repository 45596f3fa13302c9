#pragma once

// Elements that one thread moves together, in as few accesses as their alignment allows.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "platform/device/float_code.h"

#ifdef __CUDACC__
#define HCCL_UNROLLED _Pragma("unroll")
#define HCCL_ROLLED _Pragma("unroll 1")
#else
#define HCCL_UNROLLED
#define HCCL_ROLLED
#endif

namespace hccl::gpu {
namespace {

inline constexpr uint32_t kMaxAccessBytes = 16;

template <class T, uint32_t kLanes>
struct alignas(sizeof(T) * kLanes < kMaxAccessBytes ? sizeof(T) * kLanes : kMaxAccessBytes) Pack {
  T lanes[kLanes];
};

// A multiprocessor's own cache is not coherent, so what other blocks and devices write is read past it.
template <class P>
HCCL_INLINE P load_pack(const std::byte* memory, uint32_t index) {
  const std::byte* const address = memory + size_t{index} * sizeof(P);
#ifdef __CUDACC__
  if constexpr (sizeof(P) < kMaxAccessBytes) {
    return {{*reinterpret_cast<const volatile std::remove_extent_t<decltype(P::lanes)>*>(address)}};
  } else {
    Pack<uint32_t, sizeof(P) / sizeof(uint32_t)> words;
    HCCL_UNROLLED
    for (uint32_t at = 0; at < sizeof(P) / sizeof(uint32_t); at += 4) {
      asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words.lanes[at]), "=r"(words.lanes[at + 1]), "=r"(words.lanes[at + 2]),
                     "=r"(words.lanes[at + 3])
                   : "l"(address + at * sizeof(uint32_t)));
    }
    return platform::as<P>(words);
  }
#else
  return *reinterpret_cast<const P*>(address);
#endif
}

template <class P>
HCCL_INLINE void store_pack(std::byte* memory, uint32_t index, const P& pack) {
  std::byte* const address = memory + size_t{index} * sizeof(P);
#ifdef __CUDACC__
  // The compiler would store narrow lanes one by one.
  if constexpr (sizeof(P) >= kMaxAccessBytes) {
    const auto words = platform::as<Pack<uint32_t, sizeof(P) / sizeof(uint32_t)>>(pack);
    HCCL_UNROLLED
    for (uint32_t at = 0; at < sizeof(P) / sizeof(uint32_t); at += 4) {
      asm volatile("st.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address + at * sizeof(uint32_t)), "r"(words.lanes[at]),
                   "r"(words.lanes[at + 1]), "r"(words.lanes[at + 2]), "r"(words.lanes[at + 3]));
    }
    return;
  }
#endif
  *reinterpret_cast<P*>(address) = pack;
}

}  // namespace
}  // namespace hccl::gpu
