#include "support/kv_cache.h"

#include <numeric>
#include <random>

namespace test {
namespace {

std::vector<int> shuffled_blocks(const hixlKvLayout_t& layout) {
  std::vector<int> blocks(layout.blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, std::mt19937(static_cast<unsigned>(layout.firstHead + layout.heads)));
  return blocks;
}

size_t head_bytes_of(const hixlKvLayout_t& layout) { return static_cast<size_t>(layout.headSize) * 2; }

size_t block_stride_of(const hixlKvLayout_t& layout) {
  return std::max(layout.blockStride, layout.blockTokens * static_cast<size_t>(layout.heads) * head_bytes_of(layout));
}

}  // namespace

hixlKvLayout_t kv_layout(int first_head, int heads, size_t block_tokens, size_t blocks, hixlKvOrder_t order) {
  hixlKvLayout_t layout = HIXL_KV_LAYOUT_INITIALIZER;
  layout.layers = 3;
  layout.firstHead = first_head;
  layout.heads = heads;
  layout.headSize = 160;
  layout.order = order;
  layout.blockTokens = block_tokens;
  layout.blocks = blocks;
  return layout;
}

Cache::Cache(const hixlKvLayout_t& layout, size_t filled_tokens, Place place, unsigned rights)
    : layout_(layout), blocks_(shuffled_blocks(layout)), memory_(image(0, filled_tokens, 0), place), node_(place.gpu) {
  std::vector<void*> buffers;
  for (size_t at = 0; at < memory_.size(); at += layout.blocks * block_stride_of(layout)) {
    buffers.push_back(memory_.data() + at);
  }
  EXPECT_OK(hixlKvCacheCreate(&cache_, node_.get(), "kv", &layout, buffers.data(), rights));
}

Bytes Cache::image(size_t first_token, size_t tokens, int layers) const {
  const auto heads = static_cast<size_t>(layout_.heads);
  const auto per_layer = static_cast<size_t>(layout_.buffersPerLayer);
  const size_t head_bytes = head_bytes_of(layout_);
  Bytes all(static_cast<size_t>(layout_.layers) * per_layer * layout_.blocks * block_stride_of(layout_));
  for (size_t buffer = 0; buffer < static_cast<size_t>(layers > 0 ? layers : layout_.layers) * per_layer; ++buffer) {
    for (size_t token = first_token; token < first_token + tokens; ++token) {
      const size_t block = buffer * layout_.blocks + static_cast<size_t>(blocks_[token / layout_.blockTokens]);
      const size_t slot = token % layout_.blockTokens;
      for (size_t head = 0; head < heads; ++head) {
        const size_t row = layout_.order == hixlKvTokenMajor ? slot * heads + head : head * layout_.blockTokens + slot;
        const size_t seed = (token * 100 + buffer) * 100 + head + static_cast<size_t>(layout_.firstHead);
        std::ranges::copy(pattern(head_bytes, static_cast<unsigned>(seed)),
                          &all[block * block_stride_of(layout_) + row * head_bytes]);
      }
    }
  }
  return all;
}

hixlKvSequence_t Cache::sequence(size_t tokens) const {
  hixlKvSequence_t sequence = HIXL_KV_SEQUENCE_INITIALIZER;
  sequence.id = kId;
  sequence.blocks = blocks_.data();
  sequence.blockCount = blocks_.size();
  sequence.tokens = tokens;
  return sequence;
}

hixlKvPlace_t Cache::open(const std::string& address, const hixlKvLayout_t& theirs) {
  hixlKvRemote_t remote = nullptr;
  EXPECT_OK(hixlKvRemoteOpen(&remote, node_.connect(address), "kv"));
  remotes_.emplace_back(remote, hixlKvRemoteClose);
  const std::vector<int>& blocks = their_blocks_.emplace_back(shuffled_blocks(theirs));
  return {remote, blocks.data(), blocks.size()};
}

hcclResult_t Cache::await_all_layers(uint64_t id) const {
  hcclResult_t result = hcclSuccess;
  for (int layer = 0; layer < layout_.layers && result == hcclSuccess; ++layer) {
    result = hixlKvWaitLayer(cache_, id, layer, kLongEnough);
  }
  return result;
}

testing::AssertionResult Cache::holds(size_t first_token, size_t tokens, int layers) const {
  return memory_.holds(image(first_token, tokens, layers));
}

}  // namespace test
