#include "hixl/kv_cache.h"

#include "base/handles.h"
#include "engine/call/validate.h"
#include "hixl/topics.h"

namespace hccl::hixl {
namespace {

using rma::Kind;
using rma::RegionTransfer;
using rma::Request;

IndexRange layers_of(const hixlKvSequence_t& sequence, IndexRange all) {
  if (!all.has(sequence.firstLayer) || sequence.layers < 0 || sequence.layers > all.end - sequence.firstLayer) {
    reject("the sequence has {} layers from layer {} on, but the cache has layers 0 to {}", sequence.layers,
           sequence.firstLayer, all.end - 1);
  }
  return {sequence.firstLayer, sequence.layers == 0 ? all.end : sequence.firstLayer + sequence.layers};
}

}  // namespace

KvCache::KvCache(std::shared_ptr<Endpoint> endpoint, std::string name, const KvLayout& layout, void* const* buffers,
                 unsigned rights)
    : endpoint_(std::move(endpoint)) {
  std::vector<std::span<std::byte>> memories;
  for (void* const buffer : std::span(buffers, layout.buffers())) {
    if (!buffer) reject("buffers[{}] is NULL", memories.size());
    memories.emplace_back(static_cast<std::byte*>(buffer), layout.buffer_bytes());
  }
  entry_ = endpoint_->state().region_table.add({std::move(name), layout, std::make_shared<KvArrivals>(layout)},
                                               memories, rights);
}

void KvCache::destroy() {
  endpoint_->deregister(entry_.key, true);
  arrivals().close();
}

std::vector<KvCache::Part> KvCache::divide(const hixlKvSequence_t& sequence, std::span<const Place> places,
                                           bool is_push) const {
  if (sequence.tokens == 0) reject("the sequence has no tokens");
  const KvLayout::Tokens tokens{engine::checked_bytes(sequence.firstToken, 1),
                                engine::checked_bytes(sequence.tokens, 1)};
  const IndexRange layers = layers_of(sequence, layout().layers());
  layout().check_blocks({sequence.blocks, sequence.blockCount}, tokens, !is_push, "sequence.blocks");
  for (const Place& place : places) {
    const auto name = fmt::format("places[{}]", &place - places.data());
    if (&place.cache->connection->endpoint_state() != &endpoint_->state()) {
      reject("{} was opened through another endpoint than this cache's", name);
    }
    layout().check_fits(place.cache->layout);
    place.cache->layout.check_blocks(place.blocks, tokens, is_push, name + ".blocks");
  }

  const IndexRange heads = layout().heads();
  std::vector<Part> parts;
  for (int head = heads.first; head < heads.end; ++head) {
    const auto first =
        std::ranges::find_if(places, [&](const Place& one) { return one.cache->layout.heads().has(head); });
    if (first == places.end()) {
      reject("no place has head {}; this cache has {} to {}", head, heads.first, heads.end - 1);
    }
    if (is_push) continue;
    if (parts.empty() || parts.back().place != &*first) parts.push_back({&*first, {layers, {head}, tokens.count}});
    parts.back().share.heads.end = head + 1;
  }
  for (const Place& place : places) {
    const IndexRange shared = heads.intersect(place.cache->layout.heads());
    if (is_push && !shared.is_empty()) parts.push_back({&place, {layers, shared, tokens.count}});
  }
  return parts;
}

Request KvCache::request_for(const hixlKvSequence_t& sequence, const Part& part, Kind kind,
                             const LayerEnding& end_layer) const {
  const KvRemote& remote = *part.place->cache;
  Request request{KvLayout::pieces({layout(), {sequence.blocks, sequence.blockCount}},
                                   {remote.layout, part.place->blocks}, {sequence.firstToken, sequence.tokens},
                                   part.share.heads)};
  const auto buffers_per_layer = static_cast<Key>(layout().fields().buffersPerLayer);
  for (int layer = part.share.layers.first; layer < part.share.layers.end; ++layer) {
    for (Key index = static_cast<Key>(layer) * buffers_per_layer, end = index + buffers_per_layer; index < end;
         ++index) {
      rma::RegionRef region_ref = endpoint_->state().region_table.registry().find(entry_.key + index);
      if (!region_ref) reject("the cache has been destroyed");
      if (kind == Kind::kRead && !region_ref->is_writable) reject("buffers[{}] of this cache is read-only", index);
      request.segments.push_back({kind, std::move(region_ref), remote.key + index, 0, request.pieces.size()});
    }
    end_layer(request.segments.back(), layer);
  }
  return request;
}

std::shared_ptr<Completion> KvCache::push(const hixlKvSequence_t& sequence, std::span<const Place> places) const {
  const std::vector<Part> parts = divide(sequence, places, true);
  auto completion = std::make_shared<Completion>(parts.size());
  std::vector<Request> requests;
  for (const Part& part : parts) {
    const Key key = part.place->cache->key;
    Request& request =
        requests.emplace_back(request_for(sequence, part, Kind::kWrite, [&](rma::RegionTransfer& last, int layer) {
          last.text = encode(Topic::kKvLayer, key, sequence.id, part.share.heads.first, layer);
        }));
    request.segments.insert(request.segments.begin(),
                            {.kind = Kind::kWrite, .text = encode(Topic::kKvBegin, key, sequence.id, part.share)});
    request.on_end = [completion](const Error* failure) { completion->complete_one(failure); };
  }
  for (size_t index = 0; index < parts.size(); ++index) {
    parts[index].place->cache->connection->submit(std::move(requests[index]));
  }
  return completion;
}

std::shared_ptr<Completion> KvCache::pull(const hixlKvSequence_t& sequence, std::span<const Place> places) const {
  const std::vector<Part> parts = divide(sequence, places, false);
  auto completion = std::make_shared<Completion>(parts.size());
  std::vector<Request> requests;
  std::vector<KvArrivals::Expectation> expectations;
  for (const Part& part : parts) {
    const KvArrivals::Source source =
        expectations.emplace_back(KvArrivals::Expectation{next_serial(), part.share}).source;
    Request& request =
        requests.emplace_back(request_for(sequence, part, Kind::kRead, [&](rma::RegionTransfer& last, int layer) {
          last.on_arrival = [arrivals = entry_.arrivals, id = sequence.id, source, head = part.share.heads.first,
                             layer](std::string_view /*response*/) { arrivals->record_layer(id, source, head, layer); };
        }));
    request.on_end = [arrivals = entry_.arrivals, source, completion](const Error* failure) {
      if (failure) arrivals->record_loss(source, *failure);
      completion->complete_one(failure);
    };
  }
  arrivals().expect(sequence.id, expectations);
  for (size_t index = 0; index < parts.size(); ++index) {
    parts[index].place->cache->connection->submit(std::move(requests[index]));
  }
  return completion;
}

}  // namespace hccl::hixl
