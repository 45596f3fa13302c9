#include <fmt/core.h>

#include <cfenv>
#include <cmath>
#include <cstring>

#include "platform/host/simd_kernels.h"
#include "support/environment.h"
#include "support/reference.h"

namespace hccl {
namespace {

using Column = std::vector<uint64_t>;

std::vector<std::byte> pack(const Column& column, size_t size, size_t skipped) {
  std::vector<std::byte> bytes((column.size() + skipped) * size);
  for (size_t index = 0; index < column.size(); ++index) {
    std::memcpy(&bytes[(index + skipped) * size], &column[index], size);
  }
  return bytes;
}

class Kernels : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam() > platform::best_instruction_set()) GTEST_SKIP() << "this CPU lacks the instructions";
  }

  // With `in_stages` the first two operands make a partial sum first. No buffer is aligned beyond its element.
  Column run(size_t type_index, size_t op_index, const std::vector<Column>& inputs, uint64_t scalar, bool in_stages,
             platform::StoreMode store) const {
    const auto type = static_cast<DataType>(type_index);
    const size_t size = info(type).size;
    const size_t count = inputs.front().size();
    const platform::ReduceKernel kernel = device_.reduce_kernel(type, static_cast<ReduceOp>(op_index));
    std::vector<std::vector<std::byte>> packed;
    std::vector<platform::Operand> operands;
    for (const Column& input : inputs) {
      operands.push_back({packed.emplace_back(pack(input, size, 1)).data() + size, false, true});
    }

    const auto ranks = static_cast<int>(inputs.size());
    std::vector<std::byte> partial(count * info(type).partial_size);
    if (in_stages) {
      kernel({operands.data(), 2, false, ranks, &scalar}, partial.data(), count, store);
      operands.erase(operands.begin());
      operands.front() = {partial.data(), true, false};
    }
    std::vector<std::byte> output((count + 3) * size);
    kernel({operands.data(), operands.size(), true, ranks, &scalar}, &output[3 * size], count, store);
    Column result(count);
    for (size_t index = 0; index < count; ++index) std::memcpy(&result[index], &output[(index + 3) * size], size);
    return result;
  }

  void expect_reference(size_t type_index, size_t op_index, const std::vector<Column>& inputs, bool in_stages,
                        platform::StoreMode store) const {
    const test::Type& type = test::all_types()[type_index];
    const Column scalars(inputs.size(), type.is_float() ? type.encode(-1.5) : 3);
    const Column result = run(type_index, op_index, inputs, scalars.front(), in_stages, store);
    Column operands(inputs.size());
    for (size_t index = 0; index < result.size(); ++index) {
      for (size_t rank = 0; rank < inputs.size(); ++rank) operands[rank] = inputs[rank][index];
      ASSERT_EQ(result[index], test::reduce(type, test::ops_for(type)[op_index], operands, scalars)) << fmt::format(
          "{} {} of {:x}, {:x}, ... at {}", type.name, kOpNames[op_index], operands[0], operands[1], index);
    }
  }

  platform::SimdKernels device_{GetParam(), 0};
};

// Any bits at all, with the awkward values mixed in.
Column random_column(const test::Type& type, size_t count, uint64_t seed) {
  constexpr std::array kAwkward{0.0, -0.0, 1.0, -1.0, HUGE_VAL, -HUGE_VAL, double{NAN}, 60000.0};
  Column column;
  for (size_t index = 0; index < count; ++index) {
    const uint64_t word = test::mix(seed, index);
    column.push_back(type.is_float() && word >> 62 == 0 ? type.encode(kAwkward[word % kAwkward.size()])
                                                        : word & type.mask());
  }
  return column;
}

TEST_P(Kernels, MatchTheReferenceForEveryTypeOpAndStore) {
  uint64_t seed = 0;
  for (size_t type = 0; type < kTypes.size(); ++type) {
    const test::Type& reference = test::all_types()[type];
    ASSERT_EQ(reference.name, kTypes[type].name);
    for (size_t op = 0; op < test::ops_for(reference).size(); ++op) {
      for (const platform::StoreMode store :
           {platform::StoreMode::kCached, platform::StoreMode::kNonTemporal, platform::StoreMode::kShared}) {
        for (const size_t count : {1U, 15U, 333U, 4999U}) {
          std::vector<Column> inputs(2 + ++seed % 3);
          for (Column& input : inputs) input = random_column(reference, count, ++seed);
          expect_reference(type, op, inputs, false, store);
          expect_reference(type, op, inputs, true, store);
        }
      }
    }
  }
}

TEST_P(Kernels, RoundEveryNarrowFloatRightly) {
  for (const DataType type : {DataType::kFloat16, DataType::kBfloat16, DataType::kFloat8e4m3, DataType::kFloat8e5m2}) {
    // All pairs of 8-bit codes. For 16 bits, each code with one that is near it, so that ties and subnormals occur.
    std::vector<Column> inputs(2);
    for (uint64_t code = 0; code < 0x10000; ++code) {
      inputs[0].push_back(info(type).size == 1 ? code % 256 : code);
      inputs[1].push_back(info(type).size == 1 ? code / 256 : code ^ test::mix(0, code) % 1024);
    }
    for (size_t op = 0; op < 6; ++op) {
      expect_reference(static_cast<size_t>(type), op, inputs, false, platform::StoreMode::kCached);
    }
  }
}

TEST_P(Kernels, AverageNarrowIntegersOverMoreRanksThanTheyCanCount) {
  expect_reference(static_cast<size_t>(DataType::kInt8), 4, std::vector<Column>(256, Column(100, 0x7f)), false,
                   platform::StoreMode::kCached);
  expect_reference(static_cast<size_t>(DataType::kUint8), 4, std::vector<Column>(257, Column(100, 0xff)), false,
                   platform::StoreMode::kCached);
}

TEST_P(Kernels, IgnoreAndKeepTheCallersRoundingMode) {
  const auto type = static_cast<size_t>(DataType::kFloat32);
  const std::vector<Column> inputs{Column(99, 0x3f800000), Column(99, 0x30000000)};
  std::fesetround(FE_UPWARD);
  const Column sum = run(type, 0, inputs, 0, false, platform::StoreMode::kCached);
  const volatile float tiny = 1e-10F;
  const volatile float callers_sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, inputs[0]);
  EXPECT_GT(callers_sum, 1);
}

TEST_P(Kernels, CopyExactlyTheBytesAskedFor) {
  const std::vector<std::byte> source = pack(random_column(test::type_of(hcclUint64), 1000, 1), 8, 0);
  for (const platform::StoreMode store :
       {platform::StoreMode::kCached, platform::StoreMode::kNonTemporal, platform::StoreMode::kShared}) {
    for (const size_t bytes : {0U, 1U, 63U, 64U, 200U, 4099U}) {
      for (size_t offset = 0; offset < 66; offset += 5) {
        std::vector<std::byte> target(5000);
        std::vector<std::byte> expected(5000);
        std::memcpy(&expected[offset], &source[1], bytes);
        device_.copy_kernel()(&target[offset], &source[1], bytes, store);
        ASSERT_EQ(target, expected);
      }
    }
  }
}

TEST_P(Kernels, CopyToATargetJustAheadWithinAPage) {
  constexpr size_t kBytes = 4099;
  constexpr size_t kApart = 8192;
  for (const platform::StoreMode store : {platform::StoreMode::kCached, platform::StoreMode::kShared}) {
    for (const size_t ahead : {1U, 16U, 31U, 32U}) {
      std::vector<std::byte> memory = pack(random_column(test::type_of(hcclUint64), 2000, 1), 8, 0);
      std::vector<std::byte> expected = memory;
      std::memcpy(&expected[kApart + ahead], memory.data(), kBytes);
      device_.copy_kernel()(&memory[kApart + ahead], memory.data(), kBytes, store);
      ASSERT_EQ(memory, expected);
    }
  }
}

constexpr std::array kSetNames{"baseline", "avx2", "avx512"};
INSTANTIATE_TEST_SUITE_P(Host, Kernels,
                         testing::Values(InstructionSet::kBaseline, InstructionSet::kAvx2, InstructionSet::kAvx512),
                         [](const auto& set) { return kSetNames[set.index]; });

}  // namespace
}  // namespace hccl
