#include "hixl/kv_arrivals.h"

#include <algorithm>

#include "base/serialize.h"

namespace hccl::hixl {

void KvArrivals::expect(uint64_t id, std::span<const Expectation> expectations) {
  const LockGuard lock(mutex_);
  const auto known = sequences_.find(id);
  Deliveries deliveries = known == sequences_.end() ? Deliveries() : known->second;
  for (const auto& [source, share] : expectations) {
    if (share.layers.is_empty() || share.heads.is_empty() || !share.layers.lies_in(layers_) ||
        !share.heads.lies_in(heads_)) {
      throw Malformed();
    }
    for (Delivery& earlier : deliveries) {
      if (!earlier.overlaps(share)) continue;
      if (!earlier.loss || earlier.is_whole()) {
        throw Error(hcclInvalidUsage,
                    "layer {}, head {} of sequence {} has come already, or is on its way; call hixlKvRelease before "
                    "an id is used again",
                    share.layers.intersect(earlier.share.layers).first,
                    share.heads.intersect(earlier.share.heads).first, id);
      }
      // A retry may write to other blocks, so these layers no longer count as arrived.
      earlier.next_layer = std::min(earlier.next_layer, share.layers.intersect(earlier.share.layers).first);
    }
    deliveries.push_back({source, share, share.layers.first});
  }
  sequences_[id] = std::move(deliveries);
}

void KvArrivals::record_layer(uint64_t id, Source source, int first_head, int layer) {
  const LockGuard lock(mutex_);
  const auto known = sequences_.find(id);
  if (known == sequences_.end()) return;
  for (Delivery& delivery : known->second) {
    if (delivery.source == source && delivery.share.heads.first == first_head && delivery.share.layers.has(layer)) {
      delivery.next_layer = layer + 1;
    }
  }
  changed_.notify_all();
}

void KvArrivals::record_loss(Source source, const Error& why) noexcept {
  const LockGuard lock(mutex_);
  for (auto& [id, deliveries] : sequences_) {
    for (Delivery& delivery : deliveries) {
      if (delivery.source == source && !delivery.loss) delivery.loss = why;
    }
  }
  changed_.notify_all();
}

void KvArrivals::close() {
  const LockGuard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

// The latest delivery with this layer decides. Without one, a source that has gone may have had more layers to push.
bool KvArrivals::has_layer(const Deliveries& deliveries, int layer) const {
  bool has_all = true;
  for (int head = heads_.first; head < heads_.end; ++head) {
    const Delivery* latest = nullptr;
    for (const Delivery& delivery : deliveries) {
      const bool is_outranked = latest && latest->share.layers.has(layer) && !delivery.share.layers.has(layer);
      if (delivery.share.heads.has(head) && !is_outranked) latest = &delivery;
    }
    if (latest && latest->share.layers.has(layer) && layer < latest->next_layer) continue;
    if (latest && latest->loss) {
      throw Error(latest->loss->code(), "layer {}, head {} will not come: {}", layer, head, latest->loss->what());
    }
    has_all = false;
  }
  return has_all;
}

bool KvArrivals::await_layer(uint64_t id, int layer, Duration timeout) {
  if (!layers_.has(layer)) reject("there is no layer {}; use 0 to {}", layer, layers_.end - 1);
  UniqueLock lock(mutex_);
  return await(changed_, lock, timeout, [&]() REQUIRES(mutex_) {
    if (is_closed_) throw Error(hcclInvalidUsage, "the cache was destroyed");
    const auto known = sequences_.find(id);
    return known != sequences_.end() && has_layer(known->second, layer);
  });
}

void KvArrivals::release(uint64_t id) {
  const auto has_ended = [](const Delivery& one) { return one.is_whole() || one.loss; };
  UniqueLock lock(mutex_);
  changed_.wait(lock, [&]() REQUIRES(mutex_) {
    const auto known = sequences_.find(id);
    return is_closed_ || known == sequences_.end() || std::ranges::all_of(known->second, has_ended);
  });
  sequences_.erase(id);
}

uint64_t KvArrivals::load() {
  const LockGuard lock(mutex_);
  uint64_t tokens = declared_load_;
  for (const auto& [id, deliveries] : sequences_) {
    const uint64_t its =
        std::ranges::max(deliveries, {}, [](const Delivery& one) { return one.share.tokens; }).share.tokens;
    tokens += std::min(its, UINT64_MAX - tokens);
  }
  return tokens;
}

}  // namespace hccl::hixl
