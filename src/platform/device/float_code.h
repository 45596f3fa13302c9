#pragma once

// The bits of the narrow floats, for the host's kernels and the device's alike. `Bits` and `Wide` are uint32_t and
// float, or vectors of them. All has internal linkage: see host/vector.h.

#include <cstdint>

#ifdef __CUDACC__
#define HCCL_INLINE __device__ __forceinline__
#else
#define HCCL_INLINE [[gnu::always_inline]] inline
#endif

namespace hccl::platform {
namespace {

template <class To, class From>
HCCL_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

// Drops the low bits, rounding to nearest and ties to even.
template <int kDropped, class Bits>
HCCL_INLINE Bits round_off(Bits bits) {
  return (bits + ((1U << (kDropped - 1)) - 1) + (bits >> kDropped & 1)) >> kDropped;
}

// A float with fewer exponent bits than fp32. One without infinities, which is e4m3, saturates.
template <class StoredBits, int kMantissaBits, bool kHasInfinity>
struct FloatCode {
  using Stored = StoredBits;

  static constexpr int kSignShift = sizeof(Stored) * 8 - 1;
  static constexpr uint32_t kMagnitudeMask = (1U << kSignShift) - 1;
  static constexpr uint32_t kBias = (1U << (kSignShift - kMantissaBits - 1)) - 1;
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr uint32_t kRebias = (127 - kBias) << 23;
  static constexpr uint32_t kMinNormal = 1U << kMantissaBits;
  static constexpr uint32_t kMaxCode = kHasInfinity ? kMagnitudeMask & ~(kMinNormal - 1) : kMagnitudeMask - 1;
  static constexpr uint32_t kNan = kHasInfinity ? kMaxCode | kMinNormal / 2 : kMagnitudeMask;
  static constexpr uint32_t kFloatInfinity = 0x7f800000;
  // The fp32 value whose last bit is worth one subnormal step. Adding it rounds, and leaves the code in the low bits.
  static constexpr uint32_t kSubnormalBase = kRebias + ((kDropped + 1U) << 23);

  template <class Wide, class Bits>
  HCCL_INLINE static Wide decode(Bits code) {
    const Bits magnitude = code & kMagnitudeMask;
    const Bits subnormal = as<Bits>(as<Wide>(magnitude + kSubnormalBase) - as<float>(kSubnormalBase));
    Bits bits = magnitude < kMinNormal ? subnormal : (magnitude << kDropped) + kRebias;
    bits = magnitude >= (kHasInfinity ? kMaxCode : kNan) ? bits | kFloatInfinity : bits;
    return as<Wide>(bits | code >> kSignShift << 31);
  }

  template <class Bits, class Wide>
  HCCL_INLINE static Bits encode(Wide value) {
    const Bits magnitude = as<Bits>(value) & 0x7fffffffU;
    const Bits subnormal = as<Bits>(as<Wide>(magnitude) + as<float>(kSubnormalBase)) - kSubnormalBase;
    Bits code = magnitude < kRebias + (1U << 23) ? subnormal : round_off<kDropped>(magnitude - kRebias);
    code = (code > kMaxCode ? Bits{} + kMaxCode : code) | as<Bits>(value) >> 31 << kSignShift;
    return magnitude > kFloatInfinity ? Bits{} + kNan : code;
  }
};

using Float16Code = FloatCode<uint16_t, 10, true>;
using Float8e4m3Code = FloatCode<uint8_t, 3, false>;
using Float8e5m2Code = FloatCode<uint8_t, 2, true>;

}  // namespace
}  // namespace hccl::platform
