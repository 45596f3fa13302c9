// Buckets and tiles: communication beside the caller's own work.
#include <numeric>

#include "support/threads.h"

namespace test {
namespace {

TEST(Buckets, AFullOneStartsByItselfAndAFlushEndsTheStep) {
  World(3).run([](const Rank& self) {
    hcclBuckets_t buckets = nullptr;
    ASSERT_OK(hcclBucketsCreate(&buckets, 1000, hcclAvg, self.comm, nullptr));
    for (uint64_t step = 0; step < 3; ++step) {
      std::vector<std::vector<float>> gradients;
      for (const size_t count : {100U, 200U, 50000U, 0U, 7U}) gradients.emplace_back(count, self.rank * 2 + 1);
      for (std::vector<float>& gradient : gradients) {
        ASSERT_OK(hcclBucketsAdd(buckets, gradient.data(), gradient.size(), hcclFloat32));
      }
      EXPECT_TRUE(eventually([&] { return counters_of(self.comm).calls == step * 5 + 3; }));
      EXPECT_EQ(gradients.back().front(), self.rank * 2 + 1) << "the last is not full";
      ASSERT_OK(hcclBucketsFlush(buckets));
      for (const std::vector<float>& gradient : gradients) EXPECT_EQ(gradient, std::vector<float>(gradient.size(), 3));
    }
    EXPECT_OK(hcclBucketsFlush(buckets));
    EXPECT_OK(hcclBucketsDestroy(buckets));
  });
}

TEST(Buckets, OnTheCallersStreamsOneThreadDrivesAllRanks) {
  const World world(2);
  std::array<hcclStream_t, 2> streams{};
  std::array<hcclBuckets_t, 2> buckets{};
  std::array values{1, 2};
  for (size_t rank = 0; rank < 2; ++rank) {
    ASSERT_OK(hcclStreamCreate(&streams[rank]));
    ASSERT_OK(hcclBucketsCreate(&buckets[rank], 0, hcclSum, world[static_cast<int>(rank)], streams[rank]));
    ASSERT_OK(hcclBucketsAdd(buckets[rank], &values[rank], 1, hcclInt32));
    ASSERT_OK(hcclBucketsFlush(buckets[rank]));
    EXPECT_OK(hcclBucketsDestroy(buckets[rank]));
  }
  for (hcclStream_t stream : streams) EXPECT_OK(hcclStreamDestroy(stream));
  EXPECT_THAT(values, testing::ElementsAre(3, 3));
}

TEST(Buckets, ReportMisuseAndFailure) {
  World world(2);
  hcclBuckets_t buckets = nullptr;
  int value = 1;
  ASSERT_OK(hcclBucketsCreate(&buckets, 0, hcclSum, world[0], nullptr));
  EXPECT_TRUE(fails_with(hcclBucketsAdd(buckets, nullptr, 1, hcclInt32), hcclInvalidArgument, {"NULL"}));
  hcclGroupStart();
  EXPECT_TRUE(fails_with(hcclBucketsFlush(buckets), hcclInvalidUsage, {"part of a group"}));
  EXPECT_EQ(hcclGroupEnd(), hcclInvalidUsage);
  ASSERT_OK(hcclBucketsAdd(buckets, &value, 1, hcclInt32));
  EXPECT_TRUE(fails_with(hcclBucketsDestroy(buckets), hcclInvalidUsage, {"not reduced"}));
  EXPECT_EQ(hcclBucketsFlush(buckets), hcclInvalidArgument);

  ASSERT_OK(hcclBucketsCreate(&buckets, 0, hcclSum, world[0], nullptr));
  ASSERT_OK(hcclBucketsAdd(buckets, &value, 1, hcclInt32));
  EXPECT_OK(hcclCommAbort(world.take(1)));
  EXPECT_TRUE(fails_with(hcclBucketsFlush(buckets), hcclRemoteError, {"rank 1"}));
  EXPECT_OK(hcclBucketsDestroy(buckets));
}

using TileBody = std::function<int(size_t offset, size_t count)>;
int run_tile_body(size_t offset, size_t count, void* body) { return (*static_cast<TileBody*>(body))(offset, count); }

constexpr std::array<size_t, 4> kTiles{50000, 0, 3, 1000};
constexpr size_t kTiledCount = 51003;

TEST(Tiles, EachTravelsWhileTheNextIsProduced) {
  World(3).run([](const Rank& self) {
    std::vector<size_t> data(kTiledCount);
    TileBody produce = [&](size_t offset, size_t count) {
      if (offset > 0) {
        EXPECT_TRUE(eventually([&] { return counters_of(self.comm).bytes == offset * sizeof(size_t); }));
      }
      std::iota(&data[offset], &data[offset] + count, offset);
      return 0;
    };
    ASSERT_OK(hcclAllReduceTiled(data.data(), data.data(), kTiles.data(), kTiles.size(), hcclUint64, hcclSum,
                                 run_tile_body, &produce, self.comm));
    for (size_t index = 0; index < data.size(); ++index) ASSERT_EQ(data[index], 3 * index);
  });
}

TEST(Tiles, ReduceScatterAndAllGatherCoverEveryPieceOnce) {
  World(3).run([](const Rank& self) {
    const size_t own = static_cast<size_t>(self.rank) * kTiledCount;
    for (const bool is_in_place : {false, true}) {
      std::vector<size_t> whole(3 * kTiledCount);
      std::vector<size_t> apart(kTiledCount);
      size_t* const piece = is_in_place ? &whole[own] : apart.data();
      TileBody produce = [&](size_t offset, size_t count) {
        for (size_t index = offset; index < offset + count; ++index) whole[index] += index;
        return 0;
      };
      ASSERT_OK(hcclReduceScatterTiled(whole.data(), piece, kTiles.data(), kTiles.size(), hcclUint64, hcclSum,
                                       run_tile_body, &produce, self.comm));

      std::vector<size_t> seen(whole.size());
      TileBody consume = [&](size_t offset, size_t count) {
        for (size_t index = offset; index < offset + count; ++index) seen[index] += whole[index];
        return 0;
      };
      ASSERT_OK(hcclAllGatherTiled(piece, whole.data(), kTiles.data(), kTiles.size(), hcclUint64, run_tile_body,
                                   &consume, self.comm));
      for (size_t index = 0; index < seen.size(); ++index) ASSERT_EQ(seen[index], 3 * index);
    }
  });
}

TEST(Tiles, AFunctionThatFailsEndsTheCallOnAllRanks) {
  World(2).run([](const Rank& self) {
    std::vector<float> data(kTiledCount);
    TileBody produce = [&](size_t offset, size_t /*count*/) { return self.rank == 1 && offset > 0 ? 42 : 0; };
    const auto sum = [&](const size_t* counts, int tiles) {
      return hcclAllReduceTiled(data.data(), data.data(), counts, tiles, hcclFloat32, hcclSum, run_tile_body, &produce,
                                self.comm);
    };
    EXPECT_TRUE(fails_with(sum(kTiles.data(), 0), hcclInvalidArgument, {"tiles is 0"}));
    EXPECT_TRUE(fails_with(sum(std::array<size_t, 2>{SIZE_MAX, 2}.data(), 2), hcclInvalidArgument, {"too large"}));
    EXPECT_TRUE(
        fails_with(sum(kTiles.data(), kTiles.size()), self.rank == 1 ? hcclSystemError : hcclRemoteError, {"gave 42"}));
  });
}

}  // namespace
}  // namespace test
