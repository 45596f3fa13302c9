#include "platform/cuda/backlog.h"

#include <gtest/gtest.h>

namespace hccl::cuda {
namespace {

TEST(Backlog, TakesOnlyCopiesThatMayRunAtOnce) {
  std::array<std::byte, 100> memory{};
  const auto joins = [&](size_t to, size_t from) {
    Backlog backlog;
    return backlog.add({&memory[20], &memory[50], 10}) && backlog.add({&memory[to], &memory[from], 10});
  };
  EXPECT_TRUE(joins(30, 50)) << "reads the same, and writes next to it";
  EXPECT_TRUE(joins(40, 10)) << "touches both ends";
  EXPECT_FALSE(joins(29, 80)) << "writes what the first writes";
  EXPECT_FALSE(joins(41, 80)) << "writes what the first reads";
  EXPECT_FALSE(joins(80, 11)) << "reads what the first writes";
}

TEST(Backlog, FillsUpAndStartsOver) {
  std::array<std::byte, Copies::kMost + 2> memory{};
  Backlog backlog;
  for (size_t at = 1; at <= Copies::kMost; ++at) EXPECT_TRUE(backlog.add({&memory[at], memory.data(), 1}));
  EXPECT_FALSE(backlog.add({&memory.back(), memory.data(), 1}));
  Address words = 0;
  while (backlog.add_signal(4 * words, 1)) ++words;
  EXPECT_EQ(backlog.signals().size(), words);

  backlog.clear();
  EXPECT_TRUE(backlog.is_empty());
  EXPECT_TRUE(backlog.add({&memory[1], memory.data(), 1}));
}

TEST(Backlog, WritesOnlyTheLatestValueOfACounter) {
  Backlog backlog;
  EXPECT_TRUE(backlog.add_signal(64, 1) && backlog.add_signal(128, 7) && backlog.add_signal(64, 2));
  ASSERT_EQ(backlog.signals().size(), 2U);
  EXPECT_EQ(backlog.signals()[0].value, 2U);
  EXPECT_EQ(backlog.signals()[1].value, 7U);
}

}  // namespace
}  // namespace hccl::cuda
