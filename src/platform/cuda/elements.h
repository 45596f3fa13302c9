#pragma once

// What one thread of a kernel does. Reductions give the bits that the host's kernels give. kernels.cu compiles it
// for the device, and the emulator for the CPU.

#include <type_traits>

#include "platform/cuda/copies.h"
#include "platform/cuda/fold.h"
#include "platform/float_code.h"

// Each type's name in kTypes, and its format.
#define HCCL_FOR_EACH_FORMAT(X)        \
  X(int8, Plain<int8_t>)               \
  X(uint8, Plain<uint8_t>)             \
  X(int32, Plain<int32_t>)             \
  X(uint32, Plain<uint32_t>)           \
  X(int64, Plain<int64_t>)             \
  X(uint64, Plain<uint64_t>)           \
  X(float16, Coded<Float16Code>)       \
  X(float32, Plain<float>)             \
  X(float64, Plain<double>)            \
  X(bfloat16, Bfloat16)                \
  X(float8e4m3, Coded<Float8e4m3Code>) \
  X(float8e5m2, Coded<Float8e5m2Code>) \
  X(int16, Plain<int16_t>)             \
  X(uint16, Plain<uint16_t>)

namespace hccl::cuda::elements {
namespace {

template <class Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

template <class T>
HCCL_INLINE T with_one_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr auto kNan = static_cast<BitsOf<T>>(sizeof(T) == 4 ? 0x7fc00000 : 0x7ff8000000000000);
    return value != value ? as<T>(kNan) : value;  // NOLINT(misc-redundant-expression): true for NaN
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
  HCCL_INLINE static float widen(Stored value) { return as<float>(uint32_t{value} << 16); }
  HCCL_INLINE static Stored narrow(float value) {
    return static_cast<Stored>(round_off<16>(as<uint32_t>(with_one_nan(value))));
  }
};

template <class Code>
struct Coded {
  using Stored = typename Code::Stored;
  using Accumulator = float;
  HCCL_INLINE static float widen(Stored value) { return Code::template decode<float>(uint32_t{value}); }
  HCCL_INLINE static Stored narrow(float value) { return static_cast<Stored>(Code::template encode<uint32_t>(value)); }
};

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
    return a < b ? a : b < a ? b : as<T>(as<BitsOf<T>>(a) | as<BitsOf<T>>(b));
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

template <class T>
HCCL_INLINE T combine(ReduceOp op, T a, T b) {
  if (op == ReduceOp::kProd) return product(a, b);
  if (op == ReduceOp::kMax) return greatest(a, b);
  if (op == ReduceOp::kMin) return least(a, b);
  if constexpr (std::is_integral_v<T>) {
    if (op == ReduceOp::kAnd) return static_cast<T>(a & b);
    if (op == ReduceOp::kOr) return static_cast<T>(a | b);
    if (op == ReduceOp::kXor) return static_cast<T>(a ^ b);
  }
  return static_cast<T>(wrapping(a) + wrapping(b));
}

template <class T>
HCCL_INLINE T divided(T sum, int ranks) {
  using Wide = std::conditional_t<(sizeof(T) < sizeof ranks), int, T>;  // the rank count may not fit in T
  return static_cast<T>(static_cast<Wide>(sum) / static_cast<Wide>(ranks));
}

inline constexpr size_t kWidestAccess = 16;

// Moves in as few accesses as its alignment allows.
template <class T, size_t kLanes>
struct alignas(sizeof(T) * kLanes < kWidestAccess ? sizeof(T) * kLanes : kWidestAccess) Pack {
  T lanes[kLanes];
};

template <class Format, size_t kLanes>
HCCL_INLINE auto read(const Fold& fold, uint32_t operand, size_t pack, typename Format::Accumulator scalar) {
  using Sums = Pack<typename Format::Accumulator, kLanes>;
  Sums sums;
  if ((fold.partial_operands >> operand & 1) != 0) {
    sums = reinterpret_cast<const Sums*>(fold.operands[operand])[pack];
  } else {
    const auto stored = reinterpret_cast<const Pack<typename Format::Stored, kLanes>*>(fold.operands[operand])[pack];
    for (size_t lane = 0; lane < kLanes; ++lane) sums.lanes[lane] = Format::widen(stored.lanes[lane]);
  }
  if ((fold.scaled_operands >> operand & 1) != 0) {
    for (auto& lane : sums.lanes) lane = product(lane, scalar);
  }
  if constexpr (std::is_floating_point_v<decltype(scalar)>) {
    if (fold.is_weighted) {
      const auto weight = static_cast<decltype(scalar)>(operand == 0 ? fold.weights[0] : fold.weights[1]);
      for (auto& lane : sums.lanes) lane *= weight;
    }
  }
  return sums;
}

template <class Format, size_t kLanes>
HCCL_INLINE void fold_pack(const Fold& fold, size_t pack, typename Format::Accumulator scalar) {
  auto sums = read<Format, kLanes>(fold, 0, pack, scalar);
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (uint32_t operand = 1; operand < fold.operand_count; ++operand) {
    const auto next = read<Format, kLanes>(fold, operand, pack, scalar);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      sums.lanes[lane] = combine(fold.op, sums.lanes[lane], next.lanes[lane]);
    }
  }
  if (!fold.finishes) {
    reinterpret_cast<decltype(sums)*>(fold.target)[pack] = sums;
    return;
  }
  if (fold.op == ReduceOp::kAvg) {
    for (auto& lane : sums.lanes) lane = divided(lane, fold.ranks);
  }
  Pack<typename Format::Stored, kLanes> results;
  for (size_t lane = 0; lane < kLanes; ++lane) results.lanes[lane] = Format::narrow(sums.lanes[lane]);
  reinterpret_cast<decltype(results)*>(fold.target)[pack] = results;
}

HCCL_INLINE bool is_aligned(const Fold& fold) {
  auto addresses = reinterpret_cast<uintptr_t>(fold.target);
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (uint32_t operand = 0; operand < fold.operand_count; ++operand) {
    addresses |= reinterpret_cast<uintptr_t>(fold.operands[operand]);
  }
  return addresses % kWidestAccess == 0;
}

// The share of one of a grid's threads.
template <class Format>
HCCL_INLINE void run_thread(const Fold& fold, size_t thread, size_t threads) {
  using Stored = typename Format::Stored;
  using Word = std::make_unsigned_t<std::conditional_t<std::is_floating_point_v<Stored>, BitsOf<Stored>, Stored>>;
  const auto scalar = Format::widen(fold.scalar_location ? *reinterpret_cast<const Stored*>(fold.scalar_location)
                                                         : as<Stored>(static_cast<Word>(fold.scalar_bits)));
  const size_t packs = is_aligned(fold) ? fold.count / Fold::kLanes : 0;
  for (size_t pack = thread; pack < packs; pack += threads) fold_pack<Format, Fold::kLanes>(fold, pack, scalar);
  for (size_t at = packs * Fold::kLanes + thread; at < fold.count; at += threads) {
    fold_pack<Format, 1>(fold, at, scalar);
  }
}

// The grid has equally many teams for each copy. As they alternate, copies of one source read it from the cache.
HCCL_INLINE void run_copying_thread(const Copies& copies, uint32_t thread, uint32_t threads) {
  using Bytes = Pack<uint32_t, Copies::kPackBytes / sizeof(uint32_t)>;
  const uint32_t team = thread / Copies::kTeam;
  const Copy copy = copies.list[team % copies.count];
  const size_t first = team / copies.count * Copies::kTeam + thread % Copies::kTeam;
  const size_t stride = threads / copies.count;

  const auto addresses = reinterpret_cast<uintptr_t>(copy.target) | reinterpret_cast<uintptr_t>(copy.source);
  const size_t packs = addresses % sizeof(Bytes) == 0 ? copy.bytes / sizeof(Bytes) : 0;
  for (size_t pack = first; pack < packs; pack += stride) {
    reinterpret_cast<Bytes*>(copy.target)[pack] = reinterpret_cast<const Bytes*>(copy.source)[pack];
  }
  for (size_t at = packs * sizeof(Bytes) + first; at < copy.bytes; at += stride) copy.target[at] = copy.source[at];
}

}  // namespace
}  // namespace hccl::cuda::elements
