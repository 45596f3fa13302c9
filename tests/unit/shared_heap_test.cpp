#include "platform/host/shared_heap.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

namespace hccl {
namespace {

TEST(RangeAllocator, GivesAlignedDisjointRangesAndMergesThemAgain) {
  constexpr size_t kFirst = 1;
  platform::RangeAllocator allocator(kFirst);
  std::mt19937 random(1);
  std::map<size_t, size_t> live;
  for (int step = 0; step < 100000; ++step) {
    const size_t bytes = 1 + random() % 40;
    const size_t alignment = bytes >= 16 ? 16 : 1;
    const size_t offset = allocator.allocate(bytes, alignment);
    ASSERT_GE(offset, kFirst);
    ASSERT_EQ(offset % alignment, 0);
    const auto after = live.lower_bound(offset);
    ASSERT_TRUE(after == live.end() || offset + bytes <= after->first);
    ASSERT_TRUE(after == live.begin() || std::prev(after)->first + std::prev(after)->second <= offset);
    live[offset] = bytes;
    if (live.size() <= 100) continue;
    const auto victim = std::next(live.begin(), static_cast<int>(random() % 100));
    allocator.free(victim->first, victim->second);
    live.erase(victim);
  }
  EXPECT_LT(live.rbegin()->first, 3 * 100 * 40) << "gaps are used again";
  for (const auto& [offset, bytes] : live) allocator.free(offset, bytes);
  EXPECT_EQ(allocator.allocate(5, 1), kFirst);
}

TEST(SharedHeap, IndexFollowsEveryAllocationAndFree) {
  platform::SharedHeap heap;
  platform::SharedHeap::Index index(heap);
  std::vector<std::byte*> blocks;
  for (int number = 1; number <= 50; ++number) {
    blocks.push_back(static_cast<std::byte*>(heap.allocate(page_size())));
    blocks.back()[9] = static_cast<std::byte>(number);
    for (std::byte* block : blocks) {
      const std::optional<size_t> offset = index.offset_of({block + 9, 1});
      ASSERT_TRUE(offset);
      std::byte in_file{};
      ASSERT_EQ(pread(heap.file().get(), &in_file, 1, static_cast<off_t>(*offset)), 1);
      EXPECT_EQ(in_file, block[9]);
      EXPECT_FALSE(index.offset_of({block + 9, page_size()}));
    }
  }
  for (std::byte* block : blocks) {
    heap.free(block);
    EXPECT_FALSE(index.offset_of({block, 1}));
  }
}

}  // namespace
}  // namespace hccl
