#include "api/transfer.h"
#include "base/sized.h"
#include "hixl/kv_cache.h"

using namespace hccl;
using namespace hccl::api;
using hixl::KvCache;
using hixl::KvRemote;

namespace {

std::shared_ptr<KvCache> find_cache(hixlKvCache_t handle) { return HandleMap<KvCache>::find(handle, "KV cache"); }
std::shared_ptr<KvRemote> find_remote(hixlKvRemote_t handle) {
  return HandleMap<KvRemote>::find(handle, "remote cache");
}

hcclResult_t move_sequence(const char* function, decltype(&KvCache::push) move, hixlKvCache_t cache,
                           const hixlKvSequence_t* sequence, const hixlKvPlace_t* places, size_t place_count,
                           hixlTransfer_t* transfer) {
  return guarded(function, nullptr, [&] {
    hixl::run_transfer(transfer, [&] {
      const hixlKvSequence_t& its = sized(sequence, "sequence", "start from HIXL_KV_SEQUENCE_INITIALIZER");
      hixl::checked_array(its.blocks, its.blockCount, "sequence.blocks");
      std::vector<KvCache::Place> found;
      for (const hixlKvPlace_t& place : hixl::checked_array(places, place_count, "places")) {
        found.push_back(
            {find_remote(place.cache), hixl::checked_array(place.blocks, place.blockCount, "a place's blocks")});
      }
      return std::invoke(move, *find_cache(cache), its, found);
    });
  });
}

}  // namespace

hcclResult_t hixlKvCacheCreate(hixlKvCache_t* cache, hixlEndpoint_t endpoint, const char* name,
                               const hixlKvLayout_t* layout, void* const* buffers, unsigned rights) {
  return guarded(__func__, nullptr, [&] {
    *required(cache, "cache") = nullptr;
    const hixl::KvLayout its(sized(layout, "layout", "start from HIXL_KV_LAYOUT_INITIALIZER"));
    *cache = static_cast<hixlKvCache_t>(HandleMap<KvCache>::create(
        hixl::find(endpoint), name ? hixl::checked_name(name) : "", its, required(buffers, "buffers"), rights));
  });
}

hcclResult_t hixlKvCacheDestroy(hixlKvCache_t cache) {
  return guarded(__func__, nullptr, [&] {
    if (cache) HandleMap<KvCache>::take(cache, "KV cache")->destroy();
  });
}

hcclResult_t hixlKvRemoteOpen(hixlKvRemote_t* remote, hixlPeer_t peer, const char* name) {
  return guarded(__func__, nullptr, [&] {
    *required(remote, "remote") = nullptr;
    *remote = static_cast<hixlKvRemote_t>(
        HandleMap<KvRemote>::create(KvRemote::open(hixl::find(peer), hixl::checked_name(name))));
  });
}

hcclResult_t hixlKvRemoteClose(hixlKvRemote_t remote) {
  return guarded(__func__, nullptr, [&] {
    if (remote) HandleMap<KvRemote>::take(remote, "remote cache");
  });
}

hcclResult_t hixlKvRemoteGetLayout(hixlKvRemote_t remote, hixlKvLayout_t* layout) {
  return guarded(__func__, nullptr, [&] {
    hixlKvLayout_t& theirs = sized(layout, "layout", "start from HIXL_KV_LAYOUT_INITIALIZER");
    const size_t size = theirs.size;
    theirs = find_remote(remote)->layout.fields();
    theirs.size = size;
  });
}

hcclResult_t hixlKvPush(hixlKvCache_t cache, const hixlKvSequence_t* sequence, const hixlKvPlace_t* places,
                        size_t placeCount, hixlTransfer_t* transfer) {
  return move_sequence(__func__, &KvCache::push, cache, sequence, places, placeCount, transfer);
}

hcclResult_t hixlKvPull(hixlKvCache_t cache, const hixlKvSequence_t* sequence, const hixlKvPlace_t* places,
                        size_t placeCount, hixlTransfer_t* transfer) {
  return move_sequence(__func__, &KvCache::pull, cache, sequence, places, placeCount, transfer);
}

hcclResult_t hixlKvWaitLayer(hixlKvCache_t cache, uint64_t id, int layer, double seconds) {
  return guarded(__func__, nullptr, [&] {
    return success_if(find_cache(cache)->arrivals().await_layer(id, layer, to_duration(seconds)));
  });
}

hcclResult_t hixlKvRelease(hixlKvCache_t cache, uint64_t id) {
  return guarded(__func__, nullptr, [&] { find_cache(cache)->arrivals().release(id); });
}

hcclResult_t hixlKvSetLoad(hixlKvCache_t cache, uint64_t tokens) {
  return guarded(__func__, nullptr, [&] { find_cache(cache)->arrivals().declare_load(tokens); });
}

hcclResult_t hixlKvAssign(const hixlKvRemote_t* decoders, size_t decoderCount, const size_t* tokens,
                          size_t sequenceCount, size_t* chosen, double seconds) {
  return guarded(__func__, nullptr, [&] {
    if (decoderCount == 0) reject("there are no decoders");
    std::vector<std::shared_ptr<KvRemote>> found;
    std::ranges::transform(hixl::checked_array(decoders, decoderCount, "decoders"), std::back_inserter(found),
                           find_remote);
    const std::span lengths = hixl::checked_array(tokens, sequenceCount, "tokens");
    const std::span results = hixl::checked_array(chosen, sequenceCount, "chosen");
    return success_if(hixl::assign_by_load(found, lengths, results, to_duration(seconds)));
  });
}
