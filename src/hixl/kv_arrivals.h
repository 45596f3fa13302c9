#pragma once

#include <map>

#include "base/mutex.h"
#include "hixl/completion.h"
#include "hixl/kv_layout.h"

namespace hccl::hixl {

// What one push or pull brings of a sequence, layer by layer.
struct KvShare {
  IndexRange layers;
  IndexRange heads;
  uint64_t tokens;
};

// Tracks which layers and heads of each sequence a KV cache has received. Any thread may use it. A transfer is
// announced by expect(), advances by record_layer(), and ends with its last layer or with record_loss().
class KvArrivals {
 public:
  // Identifies a sender: the connection's handle for a push, and a serial number for each part of a pull.
  using Source = uint64_t;

  struct Expectation {
    Source source;
    KvShare share;
  };

  explicit KvArrivals(const KvLayout& layout) : layers_(layout.layers()), heads_(layout.heads()) {}

  // Throws, and expects nothing, if any of it has come or is coming already.
  void expect(uint64_t id, std::span<const Expectation> expectations);
  void record_layer(uint64_t id, Source source, int first_head, int layer);
  // Nothing more will come from `source`.
  void record_loss(Source source, const Error& why) noexcept;
  void close();

  bool await_layer(uint64_t id, int layer, Duration timeout);
  void release(uint64_t id);

  void declare_load(uint64_t tokens) { declared_load_ = tokens; }
  uint64_t load();

 private:
  struct Delivery {
    Source source;
    KvShare share;
    int next_layer;
    std::optional<Error> loss{};

    bool is_whole() const { return next_layer == share.layers.end; }
    bool overlaps(const KvShare& other) const {
      return !share.layers.intersect(other.layers).is_empty() && !share.heads.intersect(other.heads).is_empty();
    }
  };
  using Deliveries = std::vector<Delivery>;

  bool has_layer(const Deliveries& deliveries, int layer) const;

  IndexRange layers_;
  IndexRange heads_;
  std::atomic<uint64_t> declared_load_{0};
  Mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, Deliveries> sequences_ GUARDED_BY(mutex_);
  bool is_closed_ GUARDED_BY(mutex_) = false;
};

}  // namespace hccl::hixl
