#include "support/kv_cache.h"

namespace test {
namespace {

constexpr size_t kTokens = 100;

TEST(KvCache, GoesBetweenAnyTwoLayouts) {
  hixlKvLayout_t spaced = kv_layout(0, 8, 7, 20);
  spaced.blockStride = 20000;
  const std::array layouts{kv_layout(0, 8, 16, 9), kv_layout(0, 8, 32, 4, hixlKvHeadMajor),
                           kv_layout(0, 8, 128, 2, hixlKvHeadMajor), spaced};
  for (const hixlKvLayout_t& from : layouts) {
    Cache source(from, kTokens);
    for (const hixlKvLayout_t& to : layouts) {
      SCOPED_TRACE(testing::Message() << from.blockTokens << " to " << to.blockTokens);
      Cache pushed(to);
      const hixlKvSequence_t all = source.sequence(kTokens);
      const hixlKvPlace_t there = source.open(pushed);
      EXPECT_OK(hixlKvPush(source.get(), &all, &there, 1, nullptr));
      EXPECT_OK(pushed.await_all_layers());
      EXPECT_TRUE(pushed.holds(0, kTokens));

      Cache pulled(to);
      hixlKvSequence_t middle = pulled.sequence(60);
      middle.firstToken = 21;
      const hixlKvPlace_t origin = pulled.open(source);
      EXPECT_OK(hixlKvPull(pulled.get(), &middle, &origin, 1, nullptr));
      EXPECT_OK(pulled.await_all_layers());
      EXPECT_TRUE(pulled.holds(21, 60));
    }
  }
}

std::list<Cache> shards(int count, hixlKvOrder_t order, size_t filled_tokens) {
  constexpr int kHeads = 12;
  std::list<Cache> all;
  for (int shard = 0; shard < count; ++shard) {
    all.emplace_back(kv_layout(shard * kHeads / count, kHeads / count, 16, 8, order), filled_tokens);
  }
  return all;
}

void move_with_all(decltype(&hixlKvPush) move, Cache& own, std::list<Cache>& others) {
  std::vector<hixlKvPlace_t> places;
  for (Cache& other : others) places.push_back(own.open(other));
  const hixlKvSequence_t sequence = own.sequence(kTokens);
  EXPECT_OK(move(own.get(), &sequence, places.data(), places.size(), nullptr));
}

TEST(KvCache, IsReshardedByHeads) {
  for (const auto& [prefillers, decoders] : {std::pair{1, 4}, {4, 1}, {2, 3}}) {
    const hixlKvOrder_t order = prefillers == 2 ? hixlKvHeadMajor : hixlKvTokenMajor;
    std::list<Cache> sources = shards(prefillers, order, kTokens);
    std::list<Cache> pushed = shards(decoders, order, 0);
    std::list<Cache> pulled = shards(decoders, order, 0);
    for (Cache& source : sources) move_with_all(hixlKvPush, source, pushed);
    for (Cache& decoder : pulled) move_with_all(hixlKvPull, decoder, sources);
    pushed.splice(pushed.end(), pulled);
    for (const Cache& decoder : pushed) {
      EXPECT_OK(decoder.await_all_layers());
      EXPECT_TRUE(decoder.holds(0, kTokens)) << prefillers << " to " << decoders;
    }
  }
}

TEST(KvCache, ALayerIsReadyOnlyWithAllItsHeads) {
  std::list<Cache> sources = shards(2, hixlKvTokenMajor, kTokens);
  Cache decoder(kv_layout(0, 12, 16, 8));
  for (Cache& source : sources) {
    EXPECT_EQ(hixlKvWaitLayer(decoder.get(), Cache::kId, 0, 0.01), hcclInProgress);
    hixlKvSequence_t first = source.sequence(kTokens);
    first.layers = 1;
    const hixlKvPlace_t place = source.open(decoder);
    EXPECT_OK(hixlKvPush(source.get(), &first, &place, 1, nullptr));
  }
  EXPECT_OK(hixlKvWaitLayer(decoder.get(), Cache::kId, 0, kLongEnough));
  EXPECT_EQ(hixlKvWaitLayer(decoder.get(), Cache::kId, 1, 0), hcclInProgress);
  EXPECT_EQ(hixlKvWaitLayer(decoder.get(), Cache::kId + 1, 0, 0), hcclInProgress);
  EXPECT_TRUE(decoder.holds(0, kTokens, 1));

  sources.back().node().destroy();
  EXPECT_TRUE(fails_with(decoder.await_all_layers(), hcclRemoteError, {"layer 1, head 6", "ended the connection"}));
}

class KvCaches : public testing::Test {
 protected:
  hcclResult_t push() const { return hixlKvPush(source_.get(), &sequence_, &place_, 1, nullptr); }

  const hixlKvLayout_t layout_ = kv_layout(0, 4, 16, 8);
  Cache source_{layout_, kTokens};
  Cache decoder_{layout_};
  hixlKvSequence_t sequence_ = source_.sequence(kTokens);
  hixlKvPlace_t place_ = source_.open(decoder_);
};

TEST_F(KvCaches, AnIdIsUsedAgainOnlyAfterItsRelease) {
  sequence_.tokens = 10;
  ASSERT_OK(push());
  EXPECT_OK(decoder_.await_all_layers());
  sequence_.tokens = kTokens;
  EXPECT_TRUE(fails_with(push(), hcclInvalidUsage, {"hixlKvRelease"}));
  EXPECT_TRUE(decoder_.holds(0, 10));
  EXPECT_OK(hixlKvRelease(decoder_.get(), Cache::kId));
  EXPECT_EQ(hixlKvWaitLayer(decoder_.get(), Cache::kId, 0, 0), hcclInProgress);
  EXPECT_OK(push());
  EXPECT_TRUE(decoder_.holds(0, kTokens));
}

TEST_F(KvCaches, ABadSequenceMovesNothing) {
  const auto refuses = [&](const char* words, const std::function<void()>& spoil) {
    const auto good = std::pair(sequence_, place_);
    spoil();
    EXPECT_TRUE(fails_with(push(), hcclInvalidArgument, {words}));
    std::tie(sequence_, place_) = good;
  };
  const std::array beyond{0, 1, 2, 3, 4, 5, 8, 7};
  const std::array twice{0, 1, 2, 3, 4, 5, 5, 7};
  refuses("places[0].blocks[6] is 8", [&] { place_.blocks = beyond.data(); });
  refuses("sequence.blocks[6] is 8", [&] { sequence_.blocks = beyond.data(); });
  refuses("block 5 twice", [&] { place_.blocks = twice.data(); });
  refuses("need 7 blocks", [&] { place_.blockCount = 6; });
  refuses("no tokens", [&] { sequence_.tokens = 0; });
  refuses("negative", [&] { sequence_.firstToken = SIZE_MAX; });
  refuses("layers 0 to 2", [&] { sequence_.layers = 4; });
  refuses("HIXL_KV_SEQUENCE_INITIALIZER", [&] { sequence_.size = 0; });

  hixlKvLayout_t other_type = layout_;
  other_type.datatype = hcclBfloat16;
  Cache of_other_type(other_type);
  Cache with_fewer_heads(kv_layout(0, 3, 16, 8));
  Cache read_only(layout_, 0, {}, HIXL_READ);
  refuses("datatype", [&] { place_ = source_.open(of_other_type); });
  refuses("no place has head 3", [&] { place_ = source_.open(with_fewer_heads); });
  refuses("no right to write", [&] { place_ = source_.open(read_only); });
  refuses("another endpoint", [&] { place_ = read_only.open(decoder_); });
  EXPECT_TRUE(decoder_.holds(0, 0));
  EXPECT_TRUE(read_only.holds(0, 0));
  EXPECT_OK(hixlKvCacheDestroy(decoder_.get()));
  refuses("deregistered", [] {});
}

TEST_F(KvCaches, AFailedPullFailsItsWaitersAndCanBeTriedAgain) {
  Cache closed(layout_, kTokens, {}, HIXL_PRIVATE);
  const hixlKvSequence_t sequence = decoder_.sequence(kTokens);
  hixlKvPlace_t place = decoder_.open(closed);
  EXPECT_EQ(hixlKvPull(decoder_.get(), &sequence, &place, 1, nullptr), hcclInvalidArgument);
  EXPECT_TRUE(fails_with(decoder_.await_all_layers(), hcclInvalidArgument, {"no right to read"}));
  place = decoder_.open(source_);
  EXPECT_OK(hixlKvPull(decoder_.get(), &sequence, &place, 1, nullptr));
  EXPECT_OK(decoder_.await_all_layers());
  EXPECT_TRUE(decoder_.holds(0, kTokens));
}

TEST_F(KvCaches, ALayoutIsCheckedAndPeersCanReadIt) {
  hixlKvLayout_t layout = HIXL_KV_LAYOUT_INITIALIZER;
  EXPECT_OK(hixlKvRemoteGetLayout(place_.cache, &layout));
  EXPECT_EQ(std::tuple(layout.heads, layout.blocks, layout.blockStride), std::tuple(4, 8U, 16U * 4 * 160 * 2));

  const auto refuses = [&](const char* words, auto field, auto value) {
    hixlKvLayout_t bad = layout;
    bad.*field = value;
    hixlKvCache_t cache = nullptr;
    const std::array<void*, 6> buffers{};
    EXPECT_TRUE(fails_with(hixlKvCacheCreate(&cache, source_.node().get(), "bad", &bad, buffers.data(), 0),
                           hcclInvalidArgument, {words}));
  };
  refuses("layout.heads", &hixlKvLayout_t::heads, 0);
  refuses("layout.buffersPerLayer", &hixlKvLayout_t::buffersPerLayer, 3);
  refuses("layout.blockStride", &hixlKvLayout_t::blockStride, size_t{100});
  refuses("too large", &hixlKvLayout_t::blocks, SIZE_MAX / 2);
  refuses("datatype", &hixlKvLayout_t::datatype, hcclNumTypes);
  refuses("buffers[0]", &hixlKvLayout_t::reserved, 0);
}

TEST_F(KvCaches, WorkGoesToTheLeastLoadedDecoders) {
  Cache second(layout_);
  Cache third(layout_);
  const std::array decoders{place_.cache, source_.open(second).cache, source_.open(third).cache};
  const auto assign = [&](const std::vector<size_t>& tokens) {
    std::vector<size_t> chosen(tokens.size());
    EXPECT_OK(hixlKvAssign(decoders.data(), decoders.size(), tokens.data(), tokens.size(), chosen.data(), kLongEnough));
    return chosen;
  };
  ASSERT_OK(push());  // 100 tokens
  EXPECT_OK(hixlKvSetLoad(second.get(), 40));
  EXPECT_THAT(assign({10, 95, 62, 3}), testing::ElementsAre(2, 2, 1, 0));
  EXPECT_OK(decoder_.await_all_layers());
  EXPECT_OK(hixlKvRelease(decoder_.get(), Cache::kId));
  EXPECT_THAT(assign({5}), testing::ElementsAre(0));
  decoder_.node().destroy();
  EXPECT_THAT(assign({50, 5}), testing::ElementsAre(2, 1));
  size_t one = 1;
  EXPECT_TRUE(
      fails_with(hixlKvAssign(decoders.data(), 1, &one, 1, &one, kLongEnough), hcclRemoteError, {"no decoder"}));
}

}  // namespace
}  // namespace test
