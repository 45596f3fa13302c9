#include "support/reference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace test {
namespace {

constexpr auto kTypes = std::to_array<Type>({
    {"int8", hcclInt8, 1, true, 0},
    {"uint8", hcclUint8, 1, false, 0},
    {"int32", hcclInt32, 4, true, 0},
    {"uint32", hcclUint32, 4, false, 0},
    {"int64", hcclInt64, 8, true, 0},
    {"uint64", hcclUint64, 8, false, 0},
    {"float16", hcclFloat16, 2, true, 10},
    {"float32", hcclFloat32, 4, true, 23},
    {"float64", hcclFloat64, 8, true, 52},
    {"bfloat16", hcclBfloat16, 2, true, 7},
    {"float8e4m3", hcclFloat8e4m3, 1, true, 3},
    {"float8e5m2", hcclFloat8e5m2, 1, true, 2},
    {"int16", hcclInt16, 2, true, 0},
    {"uint16", hcclUint16, 2, false, 0},
});

struct NarrowFloat {
  explicit NarrowFloat(const Type& type)
      : mantissa_bits(type.mantissa_bits),
        sign(uint64_t{1} << (8 * type.size - 1)),
        one(uint64_t{1} << mantissa_bits),
        least_exponent(2 - static_cast<int>(sign / one / 2)),
        has_infinity(type.id != hcclFloat8e4m3),
        top(has_infinity ? sign - one : sign - 2) {}

  int mantissa_bits;
  uint64_t sign;
  uint64_t one;  // the step between exponents
  int least_exponent;
  bool has_infinity;
  uint64_t top;  // infinity, or else the largest number
};

template <class Float>
Float fold_floats(const Type& type, hcclRedOp_t op, std::span<const uint64_t> inputs,
                  std::span<const uint64_t> scalars) {
  Float result = 0;
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    auto value = static_cast<Float>(type.decode(inputs[rank]));
    if (op == kPreMulSum) value *= static_cast<Float>(type.decode(scalars[rank]));
    const bool is_lower = value < result || (value == result && std::signbit(value));
    if (rank == 0 || std::isnan(value)) {
      result = value;
    } else if (op == hcclMin || op == hcclMax) {
      if (!std::isnan(result) && is_lower == (op == hcclMin)) result = value;
    } else {
      result = op == hcclProd ? result * value : result + value;
    }
  }
  return op == hcclAvg ? result / static_cast<Float>(inputs.size()) : result;
}

uint64_t fold_integers(const Type& type, hcclRedOp_t op, std::span<const uint64_t> inputs,
                       std::span<const uint64_t> scalars) {
  const auto as_signed = [&](uint64_t bits) {
    return static_cast<int64_t>(bits << (64 - 8 * type.size)) >> (64 - 8 * type.size);
  };
  const auto less = [&](uint64_t a, uint64_t b) { return type.is_signed ? as_signed(a) < as_signed(b) : a < b; };
  uint64_t result = op == kPreMulSum ? inputs[0] * scalars[0] : inputs[0];
  for (size_t rank = 1; rank < inputs.size(); ++rank) {
    const uint64_t value = inputs[rank];
    switch (op) {
      case hcclProd: result *= value; break;
      case hcclMin: result = std::min(result, value, less); break;
      case hcclMax: result = std::max(result, value, less); break;
      case hcclBitAnd: result &= value; break;
      case hcclBitOr: result |= value; break;
      case hcclBitXor: result ^= value; break;
      default: result += op == kPreMulSum ? value * scalars[rank] : value;
    }
  }
  result &= type.mask();
  if (op != hcclAvg) return result;
  return type.is_signed ? static_cast<uint64_t>(as_signed(result) / std::ssize(inputs)) & type.mask()
                        : result / inputs.size();
}

}  // namespace

double Type::decode(uint64_t bits) const {
  if (id == hcclFloat64) return std::bit_cast<double>(bits);
  if (id == hcclFloat32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const NarrowFloat f(*this);
  const uint64_t code = bits % f.sign;
  const int exponent = static_cast<int>(code / f.one);
  double magnitude = std::ldexp(static_cast<double>(code % f.one + (exponent > 0 ? f.one : 0)),
                                f.least_exponent + std::max(exponent, 1) - 1 - mantissa_bits);
  if (code == f.top && f.has_infinity) magnitude = INFINITY;
  if (code > f.top) magnitude = NAN;
  return bits >= f.sign ? -magnitude : magnitude;
}

uint64_t Type::encode(double value) const {
  if (std::isnan(value)) value = NAN;
  if (id == hcclFloat64) return std::bit_cast<uint64_t>(value);
  if (id == hcclFloat32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  const NarrowFloat f(*this);
  if (std::isnan(value)) return f.has_infinity ? f.top + f.one / 2 : f.top + 1;
  uint64_t code = f.top;
  if (std::isfinite(value)) {
    const int exponent = std::max(value == 0 ? 0 : std::ilogb(value), f.least_exponent);
    const auto steps = static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), mantissa_bits - exponent)));
    code = value == 0 ? 0 : std::min(f.top, static_cast<uint64_t>(exponent - f.least_exponent) * f.one + steps);
  }
  return code + (std::signbit(value) ? f.sign : 0);
}

std::span<const Type> all_types() { return kTypes; }
const Type& type_of(hcclDataType_t id) { return *std::ranges::find(kTypes, id, &Type::id); }

std::span<const hcclRedOp_t> ops_for(const Type& type) {
  static constexpr std::array kOps{hcclSum,    hcclProd,   hcclMax,   hcclMin,   hcclAvg,
                                   kPreMulSum, hcclBitAnd, hcclBitOr, hcclBitXor};
  return std::span(kOps).first(type.is_float() ? 6 : kOps.size());
}

uint64_t reduce(const Type& type, hcclRedOp_t op, std::span<const uint64_t> inputs, std::span<const uint64_t> scalars) {
  if (!type.is_float()) return fold_integers(type, op, inputs, scalars);
  return type.encode(type.id == hcclFloat64 ? fold_floats<double>(type, op, inputs, scalars)
                                            : fold_floats<float>(type, op, inputs, scalars));
}

uint64_t mix(uint64_t first, uint64_t second) {
  uint64_t word = (first * 0x9e3779b97f4a7c15 ^ second) * 0xd6e8feb86659fd93;
  word = (word ^ word >> 32) * 0xd6e8feb86659fd93;
  return word ^ word >> 32;
}

}  // namespace test
