#pragma once

#include <list>

#include "support/transfer.h"

namespace test {

hixlKvLayout_t kv_layout(int first_head, int heads, size_t block_tokens, size_t blocks,
                         hixlKvOrder_t order = hixlKvTokenMajor);

// A cache on an endpoint of its own. Each byte of the model's sequence has a value that depends on all its indices.
class Cache {
 public:
  static constexpr uint64_t kId = 7;

  // It holds the first `filled_tokens` of the sequence, and zeros elsewhere.
  explicit Cache(const hixlKvLayout_t& layout, size_t filled_tokens = 0, Place place = {},
                 unsigned rights = kAllRights);

  hixlKvCache_t get() const { return cache_; }
  Node& node() { return node_; }
  // All blocks, in an order that depends on the layout.
  const std::vector<int>& blocks() const { return blocks_; }
  hixlKvSequence_t sequence(size_t tokens) const;
  // Connects to a cache of that layout.
  hixlKvPlace_t open(const std::string& address, const hixlKvLayout_t& theirs);
  hixlKvPlace_t open(Cache& other) { return open(other.node().address(), other.layout_); }

  hcclResult_t await_all_layers(uint64_t id = kId) const;
  // These tokens of the first `layers`, or of all, and nothing else.
  testing::AssertionResult holds(size_t first_token, size_t tokens, int layers = 0) const;

 private:
  Bytes image(size_t first_token, size_t tokens, int layers) const;

  hixlKvLayout_t layout_;
  std::vector<int> blocks_;
  Buffer memory_;
  std::list<std::vector<int>> their_blocks_;
  std::vector<std::shared_ptr<hixlKvRemote>> remotes_;
  Node node_;
  hixlKvCache_t cache_ = nullptr;
};

}  // namespace test
