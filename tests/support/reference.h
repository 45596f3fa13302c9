#pragma once

// The arithmetic that hccl promises, one element at a time, written without any of the library's code.

#include <hccl.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace test {

// An element is its bits, in the low end of a word.
struct Type {
  std::string_view name;
  hcclDataType_t id;
  size_t size;
  bool is_signed;
  int mantissa_bits;  // 0 for integers

  bool is_float() const { return mantissa_bits > 0; }
  uint64_t mask() const { return UINT64_MAX >> (64 - 8 * size); }

  // For floats.
  double decode(uint64_t bits) const;
  uint64_t encode(double value) const;
};

constexpr hcclRedOp_t kPreMulSum = hcclNumOps;

// In the library's own order.
std::span<const Type> all_types();
const Type& type_of(hcclDataType_t id);
std::span<const hcclRedOp_t> ops_for(const Type& type);

// In rank order. PreMulSum takes a scalar for each input.
uint64_t reduce(const Type& type, hcclRedOp_t op, std::span<const uint64_t> inputs,
                std::span<const uint64_t> scalars = {});

// A word that depends on every bit of both.
uint64_t mix(uint64_t first, uint64_t second);

}  // namespace test
