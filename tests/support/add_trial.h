#pragma once

#include <memory>

#include "support/reference.h"
#include "support/threads.h"

namespace test {

// One rank's part in an AllReduceAdd, on the host or on its device. Its sums are exact in any order.
class AddTrial {
 public:
  enum class Sharing { kNone, kInputIsOutput, kOtherIsOutput, kInputIsOther, kAll, kNoOther };
  static constexpr std::array kSharings{Sharing::kNone,         Sharing::kInputIsOutput, Sharing::kOtherIsOutput,
                                        Sharing::kInputIsOther, Sharing::kAll,           Sharing::kNoOther};

  AddTrial(const Rank& self, hcclDataType_t type, size_t count, Sharing sharing, hcclRedOp_t op = hcclSum);

  hcclResult_t issue(hcclStream_t stream = nullptr) const;
  testing::AssertionResult is_right() const;

 private:
  double alpha() const { return -0.3 - self_.rank; }
  double beta() const { return sharing_ == Sharing::kNoOther ? 0 : 1.7; }
  uint64_t input_of(int rank, size_t index) const;
  uint64_t result_at(size_t index, uint64_t other) const;
  std::byte* buffer(size_t number) const { return memory_.get() + (1 + number * (count_ + 1)) * type_.size; }

  Rank self_;
  const Type& type_;
  size_t count_;
  Sharing sharing_;
  hcclRedOp_t op_;
  size_t other_;  // the input is buffer 0
  size_t output_;
  std::vector<std::byte> expected_;  // all three, with an element around each
  std::shared_ptr<std::byte> memory_;
};

// Every way to share buffers, for these types and counts.
void expect_adds_right(const Rank& self, std::initializer_list<hcclDataType_t> types,
                       std::initializer_list<size_t> counts);

}  // namespace test
