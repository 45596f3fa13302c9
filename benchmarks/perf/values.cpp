#include "values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace perf {

void Type::store(double value, std::byte* to) const {
  auto bits = static_cast<uint64_t>(value);
  if (id == hcclFloat64) {
    bits = std::bit_cast<uint64_t>(value);
  } else if (mantissa_bits > 0 && value > 0) {
    const int dropped = 52 - mantissa_bits;
    const uint64_t bias = (uint64_t{1} << (size * 8 - 2 - static_cast<size_t>(mantissa_bits))) - 1;
    bits = std::bit_cast<uint64_t>(value) - ((1023 - bias) << 52);
    bits = (bits + (uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  }
  std::memcpy(to, &bits, size);
}

std::span<const Type> types() {
  static constexpr auto kTypes = std::to_array<Type>({{"int8", hcclInt8, 1, 0},
                                                      {"uint8", hcclUint8, 1, 0},
                                                      {"int32", hcclInt32, 4, 0},
                                                      {"uint32", hcclUint32, 4, 0},
                                                      {"int64", hcclInt64, 8, 0},
                                                      {"uint64", hcclUint64, 8, 0},
                                                      {"half", hcclFloat16, 2, 10},
                                                      {"float", hcclFloat32, 4, 23},
                                                      {"double", hcclFloat64, 8, 52},
                                                      {"bfloat16", hcclBfloat16, 2, 7},
                                                      {"f8e4m3", hcclFloat8e4m3, 1, 3},
                                                      {"f8e5m2", hcclFloat8e5m2, 1, 2}});
  return kTypes;
}

std::span<const Op> ops() {
  static constexpr auto kOps = std::to_array<Op>({{"sum", hcclSum},
                                                  {"prod", hcclProd},
                                                  {"max", hcclMax},
                                                  {"min", hcclMin},
                                                  {"avg", hcclAvg},
                                                  {"mulsum", hcclNumOps}});
  return kOps;
}

uint64_t Values::hash(uint64_t salt, size_t index) const {
  uint64_t mixed = (index + (salt << 40) + seed_ * 0x632be59bd9b4e019) * 0x9e3779b97f4a7c15;
  mixed ^= mixed >> 32;
  return mixed * 0xd6e8feb86659fd93 >> 32;
}

double Values::input(int rank, size_t index) const {
  const uint64_t random = hash(static_cast<uint64_t>(rank) + 1, index);
  if (op_ == hcclMin || op_ == hcclMax) return static_cast<double>(random % 8);
  // Only a few ranks, other ones for each element, contribute more than the operator's identity.
  const auto ranks = static_cast<uint64_t>(ranks_);
  const uint64_t turn = (static_cast<uint64_t>(rank) + hash(0, index)) % ranks;
  if (op_ == hcclProd) return turn < 4 ? static_cast<double>(1 + random % 2) : 1;
  const double least = op_ == hcclAvg && type_.mantissa_bits > 0 ? 1 : 0;  // keeps an average clear of subnormals
  return turn < 8 ? static_cast<double>(1 + random % 7) : least;
}

double Values::reduced(size_t index) const {
  double result = input(0, index);
  for (int rank = 1; rank < ranks_; ++rank) {
    const double value = input(rank, index);
    if (op_ == hcclProd) {
      result *= value;
    } else if (op_ == hcclMin || op_ == hcclMax) {
      result = op_ == hcclMin ? std::min(result, value) : std::max(result, value);
    } else {
      result += op_ == hcclNumOps ? value * scalar_of(rank) : value;
    }
  }
  return op_ == hcclAvg ? result / ranks_ : result;
}

}  // namespace perf
