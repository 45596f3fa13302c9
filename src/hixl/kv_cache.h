#pragma once

#include "hixl/endpoint.h"
#include "hixl/kv_remote.h"

namespace hccl::hixl {

// The object behind a hixlKvCache_t. It turns a sequence into RMA requests, with one segment for each buffer. A push is
// a kKvBegin note, then writes with a kKvLayer note after each layer. A pull is reads, whose arrival is recorded
// locally.
class KvCache {
 public:
  struct Place {
    std::shared_ptr<KvRemote> cache;
    std::span<const int> blocks;
  };

  KvCache(std::shared_ptr<Endpoint> endpoint, std::string name, const KvLayout& layout, void* const* buffers,
          unsigned rights);
  void destroy();

  const Endpoint& endpoint() const { return *endpoint_; }
  KvArrivals& arrivals() const { return *entry_.arrivals; }
  std::shared_ptr<Completion> push(const hixlKvSequence_t& sequence, std::span<const Place> places) const;
  std::shared_ptr<Completion> pull(const hixlKvSequence_t& sequence, std::span<const Place> places) const;

 private:
  // The heads that go to one place, or come from it.
  struct Part {
    const Place* place;
    KvShare share;
  };
  using LayerEnding = std::function<void(rma::RegionTransfer& last, int layer)>;

  const KvLayout& layout() const { return *entry_.layout; }
  std::vector<Part> divide(const hixlKvSequence_t& sequence, std::span<const Place> places, bool is_push) const;
  rma::Request request_for(const hixlKvSequence_t& sequence, const Part& part, rma::Kind kind,
                           const LayerEnding& end_layer) const;

  std::shared_ptr<Endpoint> endpoint_;
  RegionTable::Entry entry_;
};

}  // namespace hccl::hixl
