#include "support/add_trial.h"

#include <cstring>

#include "support/gpu.h"

namespace test {

AddTrial::AddTrial(const Rank& self, hcclDataType_t type, size_t count, Sharing sharing, hcclRedOp_t op)
    : self_(self),
      type_(type_of(type)),
      count_(count),
      sharing_(sharing),
      op_(op),
      other_(sharing == Sharing::kInputIsOther || sharing == Sharing::kAll ? 0 : 1),
      output_(sharing == Sharing::kInputIsOutput || sharing == Sharing::kAll ? 0
              : sharing == Sharing::kOtherIsOutput                           ? 1
                                                                             : 2),
      expected_((3 * count + 4) * type_.size, std::byte{0x11}) {
  const auto element = [&](size_t number, size_t index) {
    return &expected_[(1 + number * (count + 1) + index) * type_.size];
  };
  for (size_t index = 0; index < count; ++index) {
    const std::array values{input_of(self.rank, index), input_of(self.ranks + self.rank, index)};
    for (size_t number = 0; number < values.size(); ++number) {
      std::memcpy(element(number, index), &values[number], type_.size);
    }
  }
  if (self.gpu) {
    memory_ = self.gpu->upload(expected_);
  } else {
    const auto copy = std::make_shared<std::vector<std::byte>>(expected_);
    memory_ = {copy, copy->data()};
  }
  for (size_t index = 0; index < count; ++index) {
    uint64_t other = 0;
    std::memcpy(&other, element(other_, index), type_.size);
    const uint64_t result = result_at(index, other);
    std::memcpy(element(output_, index), &result, type_.size);
  }
}

uint64_t AddTrial::input_of(int rank, size_t index) const {
  return type_.encode(static_cast<double>(mix(static_cast<uint64_t>(rank), index) % 15) - 7);
}

uint64_t AddTrial::result_at(size_t index, uint64_t other) const {
  std::vector<uint64_t> inputs;
  for (int rank = 0; rank < self_.ranks; ++rank) inputs.push_back(input_of(rank, index));
  const double sum = type_.decode(reduce(type_, op_, inputs));
  const auto in_precision_of = [&](auto zero) {
    using Float = decltype(zero);
    const Float scaled = static_cast<Float>(alpha()) * static_cast<Float>(sum);
    return beta() == 0 ? scaled : scaled + static_cast<Float>(beta()) * static_cast<Float>(type_.decode(other));
  };
  return type_.encode(type_.id == hcclFloat64 ? in_precision_of(0.0) : in_precision_of(0.0F));
}

hcclResult_t AddTrial::issue(hcclStream_t stream) const {
  return hcclAllReduceAdd(buffer(0), beta() == 0 ? nullptr : buffer(other_), buffer(output_), count_, type_.id, op_,
                          alpha(), beta(), self_.comm, stream);
}

testing::AssertionResult AddTrial::is_right() const {
  const std::vector<std::byte> found = self_.gpu ? self_.gpu->download(memory_, expected_.size())
                                                 : std::vector(memory_.get(), memory_.get() + expected_.size());
  if (found == expected_) return testing::AssertionSuccess();
  return testing::AssertionFailure() << count_ << " of " << type_.name << " with sharing " << static_cast<int>(sharing_)
                                     << " on rank " << self_.rank << " of " << self_.ranks
                                     << ", HCCL_ALGO=" << (std::getenv("HCCL_ALGO") ? std::getenv("HCCL_ALGO") : "")
                                     << ": wrong at byte "
                                     << std::ranges::mismatch(found, expected_).in1 - found.begin();
}

void expect_adds_right(const Rank& self, std::initializer_list<hcclDataType_t> types,
                       std::initializer_list<size_t> counts) {
  for (const hcclDataType_t type : types) {
    for (const size_t count : counts) {
      for (const AddTrial::Sharing sharing : AddTrial::kSharings) {
        const AddTrial trial(self, type, count, sharing, type == hcclBfloat16 ? hcclAvg : hcclSum);
        ASSERT_OK(trial.issue(self.gpu ? self.gpu->stream() : nullptr));
        ASSERT_OK(self.gpu ? self.gpu->await(self.comm) : hcclSuccess);
        EXPECT_TRUE(trial.is_right());
      }
    }
  }
}

}  // namespace test
