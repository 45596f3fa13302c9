#pragma once

#include <hccl.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace perf {

struct Type {
  std::string_view name;
  hcclDataType_t id;
  size_t size;
  int mantissa_bits;  // 0 for integers

  // Rounds to nearest even. `value` is 0, or positive and in the type's normal range.
  void store(double value, std::byte* to) const;
};

struct Op {
  std::string_view name;
  hcclRedOp_t id;  // hcclNumOps stands for PreMulSum
};

std::span<const Type> types();
std::span<const Op> ops();

// The inputs of one checked call. They have no period, so a stale or misplaced slice shows. Their sums and products
// are exact in any order and fit every type, so a result is either right to the bit or wrong.
class Values {
 public:
  Values(const Type& type, hcclRedOp_t op, int ranks, uint64_t seed)
      : type_(type), op_(op), ranks_(ranks), seed_(seed) {}

  static int scalar_of(int rank) { return 1 + rank % 2; }

  double input(int rank, size_t index) const;
  double reduced(size_t index) const;

 private:
  uint64_t hash(uint64_t salt, size_t index) const;

  const Type& type_;
  hcclRedOp_t op_;
  int ranks_;
  uint64_t seed_;
};

}  // namespace perf
