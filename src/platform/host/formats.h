#pragma once

// How each element type is read into accumulators, and rounded back. For kernels.cpp alone: see vector.h.

#include <type_traits>

#include "platform/host/vector.h"

namespace hccl {
namespace {

// Every NaN becomes the same one: which operand's payload survives depends on the instruction set and the compiler.
template <class T, int kLanes>
HCCL_INLINE Vector<T, kLanes> with_one_nan(Vector<T, kLanes> value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const auto nan = as<Vector<T, kLanes>>(Vector<Bits, kLanes>{} + as<Bits>(static_cast<T>(__builtin_nan(""))));
    return value != value ? nan : value;  // NOLINT(misc-redundant-expression): true for NaN
  } else {
    return value;
  }
}

// A type that is its own accumulator.
template <class T>
struct Plain {
  using Stored = T;
  using Accumulator = T;

  template <int kLanes>
  HCCL_INLINE static Vector<T, kLanes> widen(Vector<T, kLanes> value) {
    return value;
  }
  template <int kLanes>
  HCCL_INLINE static Vector<T, kLanes> narrow(Vector<T, kLanes> value) {
    return with_one_nan<T, kLanes>(value);
  }
};

// Drops the low bits, rounding to nearest and ties to even.
template <int kDropped, class Bits>
HCCL_INLINE Bits round_off(Bits bits) {
  return (bits + ((1U << (kDropped - 1)) - 1) + (bits >> kDropped & 1)) >> kDropped;
}

struct Bfloat16 {
  using Stored = uint16_t;
  using Accumulator = float;

  template <int kLanes>
  HCCL_INLINE static Vector<float, kLanes> widen(Vector<Stored, kLanes> value) {
    return as<Vector<float, kLanes>>(__builtin_convertvector(value, Vector<uint32_t, kLanes>) << 16);
  }
  template <int kLanes>
  HCCL_INLINE static Vector<Stored, kLanes> narrow(Vector<float, kLanes> value) {
    return __builtin_convertvector(round_off<16>(as<Vector<uint32_t, kLanes>>(with_one_nan<float, kLanes>(value))),
                                   Vector<Stored, kLanes>);
  }
};

// A float with fewer exponent bits than fp32. One without infinities, which is e4m3, saturates.
template <class StoredBits, int kMantissaBits, bool kHasInfinity>
struct SmallFloat {
  using Stored = StoredBits;
  using Accumulator = float;

  static constexpr int kSignShift = sizeof(Stored) * 8 - 1;
  static constexpr uint32_t kMagnitudeMask = (1U << kSignShift) - 1;
  static constexpr uint32_t kBias = (1U << (kSignShift - kMantissaBits - 1)) - 1;
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr uint32_t kRebias = (127 - kBias) << 23;
  static constexpr uint32_t kLeastNormal = 1U << kMantissaBits;
  static constexpr uint32_t kLargest = kHasInfinity ? kMagnitudeMask & ~(kLeastNormal - 1) : kMagnitudeMask - 1;
  static constexpr uint32_t kNan = kHasInfinity ? kLargest | kLeastNormal / 2 : kMagnitudeMask;
  static constexpr uint32_t kFloatInfinity = 0x7f800000;
  // The fp32 value whose last bit is worth one subnormal step. Adding it rounds, and leaves the code in the low bits.
  static constexpr uint32_t kSubnormalBase = kRebias + ((kDropped + 1U) << 23);

  template <int kLanes>
  HCCL_INLINE static Vector<float, kLanes> widen(Vector<Stored, kLanes> value) {
    using Bits = Vector<uint32_t, kLanes>;
    using Wide = Vector<float, kLanes>;
    const Bits code = __builtin_convertvector(value, Bits);
    const Bits magnitude = code & kMagnitudeMask;
    const Bits subnormal = as<Bits>(as<Wide>(magnitude + kSubnormalBase) - as<float>(kSubnormalBase));
    Bits bits = magnitude < kLeastNormal ? subnormal : (magnitude << kDropped) + kRebias;
    bits = magnitude >= (kHasInfinity ? kLargest : kNan) ? bits | kFloatInfinity : bits;
    return as<Wide>(bits | code >> kSignShift << 31);
  }

  template <int kLanes>
  HCCL_INLINE static Vector<Stored, kLanes> narrow(Vector<float, kLanes> value) {
    using Bits = Vector<uint32_t, kLanes>;
    const Bits magnitude = as<Bits>(value) & 0x7fffffffU;
    const Bits subnormal = as<Bits>(as<Vector<float, kLanes>>(magnitude) + as<float>(kSubnormalBase)) - kSubnormalBase;
    Bits code = magnitude < kRebias + (1U << 23) ? subnormal : round_off<kDropped>(magnitude - kRebias);
    code = (code > kLargest ? Bits{} + kLargest : code) | as<Bits>(value) >> 31 << kSignShift;
    return __builtin_convertvector(magnitude > kFloatInfinity ? Bits{} + kNan : code, Vector<Stored, kLanes>);
  }
};

using Float8e4m3 = SmallFloat<uint8_t, 3, false>;
using Float8e5m2 = SmallFloat<uint8_t, 2, true>;

// Whole vectors use the CPU's conversions, which give the same bits.
struct Float16 : SmallFloat<uint16_t, 10, true> {
  template <int kLanes>
  HCCL_INLINE static Vector<float, kLanes> widen(Vector<Stored, kLanes> value) {
#if defined(__AVX512F__)
    if constexpr (kLanes == 16) return _mm512_maskz_cvtph_ps(0xffff, as<__m256i>(value));
#elif defined(__F16C__)
    if constexpr (kLanes == 8) return _mm256_cvtph_ps(as<__m128i>(value));
#endif
    return SmallFloat::widen<kLanes>(value);
  }

  template <int kLanes>
  HCCL_INLINE static Vector<Stored, kLanes> narrow(Vector<float, kLanes> value) {
#if defined(__AVX512F__)
    if constexpr (kLanes == 16) {
      const __m512 floats = with_one_nan<float, 16>(value);
      return as<Vector<Stored, 16>>(_mm512_maskz_cvtps_ph(0xffff, floats, 0));
    }
#elif defined(__F16C__)
    if constexpr (kLanes == 8) {
      const __m256 floats = with_one_nan<float, 8>(value);
      return as<Vector<Stored, 8>>(_mm256_cvtps_ph(floats, 0));
    }
#endif
    return SmallFloat::narrow<kLanes>(value);
  }
};

}  // namespace
}  // namespace hccl
