#pragma once

// The arithmetic of one element on a device, which gives the bits that the host's kernels give.

#include <type_traits>

#include "base/types.h"
#include "platform/device/float_code.h"

#define HCCL_FOR_EACH_FORMAT(X)                   \
  X(kInt8, Plain<int8_t>)                         \
  X(kUint8, Plain<uint8_t>)                       \
  X(kInt32, Plain<int32_t>)                       \
  X(kUint32, Plain<uint32_t>)                     \
  X(kInt64, Plain<int64_t>)                       \
  X(kUint64, Plain<uint64_t>)                     \
  X(kFloat16, Float16)                            \
  X(kFloat32, Plain<float>)                       \
  X(kFloat64, Plain<double>)                      \
  X(kBfloat16, Bfloat16)                          \
  X(kFloat8e4m3, Coded<platform::Float8e4m3Code>) \
  X(kFloat8e5m2, Coded<platform::Float8e5m2Code>) \
  X(kInt16, Plain<int16_t>)                       \
  X(kUint16, Plain<uint16_t>)

namespace hccl::gpu {
namespace {

template <class Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

template <class T>
HCCL_INLINE T with_one_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr auto kNan = static_cast<BitsOf<T>>(sizeof(T) == 4 ? 0x7fc00000 : 0x7ff8000000000000);
    return value != value ? platform::as<T>(kNan) : value;  // NOLINT(misc-redundant-expression): true for NaN
  } else {
    return value;
  }
}

template <class T>
struct Plain {
  using Stored = T;
  using Accumulator = T;
  HCCL_INLINE static T widen(T value) { return value; }
  HCCL_INLINE static T narrow(T value) { return with_one_nan(value); }
};

struct Bfloat16 {
  using Stored = uint16_t;
  using Accumulator = float;
  HCCL_INLINE static float widen(Stored value) { return platform::as<float>(uint32_t{value} << 16); }
  HCCL_INLINE static Stored narrow(float value) {
    return static_cast<Stored>(platform::round_off<16>(platform::as<uint32_t>(with_one_nan(value))));
  }
};

template <class Code>
struct Coded {
  using Stored = typename Code::Stored;
  using Accumulator = float;
  HCCL_INLINE static float widen(Stored value) { return Code::template decode<float>(uint32_t{value}); }
  HCCL_INLINE static Stored narrow(float value) { return static_cast<Stored>(Code::template encode<uint32_t>(value)); }
};

#ifdef __CUDACC__
// The device converts in one instruction, which differs from the host only in the NaN that it makes.
struct Float16 {
  using Stored = uint16_t;
  using Accumulator = float;
  HCCL_INLINE static float widen(Stored value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
    return wide;
  }
  HCCL_INLINE static Stored narrow(float value) {
    Stored code;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
    return value != value ? static_cast<Stored>(platform::Float16Code::kNan) : code;
  }
};
#else
using Float16 = Coded<platform::Float16Code>;
#endif

// Integers wrap, so they are added and multiplied unsigned.
template <class T>
HCCL_INLINE auto wrapping(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    return static_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(value);
  }
}

template <class T>
HCCL_INLINE T product(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}

// Where neither float is smaller, they are equal or one is NaN. OR of their bits picks -0 over +0, and keeps a NaN.
template <class T>
HCCL_INLINE T least(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a < b ? a : b < a ? b : platform::as<T>(platform::as<BitsOf<T>>(a) | platform::as<BitsOf<T>>(b));
  } else {
    return a < b ? a : b;
  }
}

template <class T>
HCCL_INLINE T greatest(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return -least(-a, -b);
  } else {
    return b < a ? a : b;
  }
}

// Gives `use` the operator as a function, so that a loop over elements has no branch in it.
template <class T, class Use>
HCCL_INLINE void with_operator(ReduceOp op, Use use) {
  if (op == ReduceOp::kProd) return use([](T a, T b) { return product(a, b); });
  if (op == ReduceOp::kMax) return use([](T a, T b) { return greatest(a, b); });
  if (op == ReduceOp::kMin) return use([](T a, T b) { return least(a, b); });
  if constexpr (std::is_integral_v<T>) {
    if (op == ReduceOp::kAnd) return use([](T a, T b) { return static_cast<T>(a & b); });
    if (op == ReduceOp::kOr) return use([](T a, T b) { return static_cast<T>(a | b); });
    if (op == ReduceOp::kXor) return use([](T a, T b) { return static_cast<T>(a ^ b); });
  }
  use([](T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); });
}

template <class T>
HCCL_INLINE T divided(T sum, int ranks) {
  using Wide = std::conditional_t<(sizeof(T) < sizeof ranks), int, T>;  // the rank count may not fit in T
  return static_cast<T>(static_cast<Wide>(sum) / static_cast<Wide>(ranks));
}

}  // namespace
}  // namespace hccl::gpu
