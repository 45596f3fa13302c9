#pragma once

#include <hccl/hixl.h>

#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>

#include "benchmarks/job.h"

namespace bench {

using Slab = std::unique_ptr<std::byte, void (*)(void*)>;

// Its pages are there before anything is timed.
inline Slab allocate(size_t bytes, bool is_shared) {
  void* memory = nullptr;
  is_shared ? check(hcclMemAlloc(&memory, bytes))
            : static_cast<void>(memory = std::aligned_alloc(4096, bytes + 4096 - bytes % 4096));
  if (!memory) throw std::runtime_error("there is not enough memory; lower --tokens");
  std::fill_n(static_cast<std::byte*>(memory), bytes, std::byte{1});
  return {static_cast<std::byte*>(memory), is_shared ? [](void* own) { hcclMemFree(own); } : std::free};
}

// A paged cache that one sequence fills, in an order of blocks that depends on the rank.
class Cache {
 public:
  Cache(const hixlKvLayout_t& layout, bool is_shared)
      : layout_(layout),
        block_bytes_(layout.blockTokens * static_cast<size_t>(layout.heads) * static_cast<size_t>(layout.headSize) * 2),
        slab_(allocate(bytes(), is_shared)) {}

  size_t buffers() const { return static_cast<size_t>(layout_.layers) * 2; }
  size_t block_bytes() const { return block_bytes_; }
  size_t bytes() const { return buffers() * layout_.blocks * block_bytes_; }
  std::byte* data() const { return slab_.get(); }
  size_t offset_of(size_t buffer, int block) const {
    return (buffer * layout_.blocks + static_cast<size_t>(block)) * block_bytes_;
  }

  std::vector<int> blocks_of(int rank) const {
    std::vector<int> blocks(layout_.blocks);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), std::mt19937(static_cast<unsigned>(rank)));
    return blocks;
  }

  hixlKvCache_t offer(hixlEndpoint_t endpoint) const {
    std::vector<void*> starts;
    for (size_t buffer = 0; buffer < buffers(); ++buffer) starts.push_back(data() + offset_of(buffer, 0));
    hixlKvCache_t cache = nullptr;
    check(hixlKvCacheCreate(&cache, endpoint, "cache", &layout_, starts.data(), HIXL_READ | HIXL_WRITE));
    return cache;
  }

  // The contents look random, but for the bits of each word that `kept_bits` clears.
  void fill(int rank, uint64_t kept_bits) const {
    visit_words(rank, [&](uint64_t& word, uint64_t right) { word = right & kept_bits; });
  }
  size_t count_wrong_words(int rank, uint64_t kept_bits) const {
    size_t wrong = 0;
    visit_words(rank, [&](const uint64_t& word, uint64_t right) { wrong += word != (right & kept_bits) ? 1 : 0; });
    return wrong;
  }

 private:
  template <class Visit>
  void visit_words(int rank, Visit visit) const {
    const std::vector<int> blocks = blocks_of(rank);
    uint64_t place = 0;
    for (size_t buffer = 0; buffer < buffers(); ++buffer) {
      for (const int block : blocks) {
        for (uint64_t& word :
             std::span(reinterpret_cast<uint64_t*>(data() + offset_of(buffer, block)), block_bytes_ / 8)) {
          const uint64_t mixed = ++place * 0x9e3779b97f4a7c15;
          visit(word, (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93);
        }
      }
    }
  }

  hixlKvLayout_t layout_;
  size_t block_bytes_;
  Slab slab_;
};

}  // namespace bench
