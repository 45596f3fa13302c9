// hixl.h for C++20. That header says what each call does. Failures throw hccl::Exception.
//
// Objects are moved, not copied, and get() gives their C handles. An endpoint stays open until the connections,
// registrations and caches that were made from it have gone too, so they may go in any order.
//
// SPDX-License-Identifier: Apache-2.0
#ifndef HCCL_HIXL_HPP_
#define HCCL_HIXL_HPP_

#include <hccl/hixl.h>

#include <chrono>
#include <hccl/error.hpp>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

// The inline namespace keeps these names apart from the library's own in a static link.
namespace hccl::inline cxx1::hixl {

using Seconds = std::chrono::duration<double>;
inline constexpr Seconds kForEver{std::numeric_limits<double>::infinity()};

using Key = hixlKey_t;
using Range = hixlRange_t;
using Note = std::optional<std::string_view>;
using KvLayout = hixlKvLayout_t;
using KvSequence = hixlKvSequence_t;
using KvPlace = hixlKvPlace_t;

namespace detail {

using SharedEndpoint = std::shared_ptr<hixlEndpoint>;

template <auto End>
struct Ending {
  void operator()(auto* handle) const noexcept { End(handle); }

  SharedEndpoint endpoint{};  // which so outlasts the handle
};

template <class Handle, auto End>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Ending<End>>;

inline bool is_in_time(hcclResult_t result) {
  if (result != hcclInProgress) check(result);
  return result == hcclSuccess;
}

}  // namespace detail

// Its destructor waits for the end, and drops a failure.
class [[nodiscard]] Transfer {
 public:
  explicit Transfer(hixlTransfer_t transfer) noexcept : transfer_(transfer) {}

  void wait() const { check(hixlTransferWait(get(), kForEver.count())); }
  // False if it goes on.
  [[nodiscard]] bool wait_for(Seconds longest) const {
    return detail::is_in_time(hixlTransferWait(get(), longest.count()));
  }
  hixlTransfer_t get() const noexcept { return transfer_.get(); }

 private:
  detail::Owned<hixlTransfer_t, hixlTransferDestroy> transfer_;
};

// A peer's registration.
struct Region {
  Key key;
  size_t bytes;
};

// Refers to a connection, and may be copied.
class Peer {
 public:
  explicit Peer(hixlPeer_t peer) noexcept : peer_(peer) {}

  Region lookup(const std::string& name) const {
    Region region{};
    check(hixlLookup(peer_, name.c_str(), &region.key, &region.bytes));
    return region;
  }

  void write(std::span<const Range> ranges, Note note = {}) const { issue(hixlWrite, ranges, note, nullptr); }
  void read(std::span<const Range> ranges, Note note = {}) const { issue(hixlRead, ranges, note, nullptr); }
  void notify(std::string_view note) const { write({}, note); }
  Transfer start_write(std::span<const Range> ranges, Note note = {}) const { return start(hixlWrite, ranges, note); }
  Transfer start_read(std::span<const Range> ranges, Note note = {}) const { return start(hixlRead, ranges, note); }

  hcclResult_t query() const noexcept { return hixlPeerQuery(peer_); }
  std::string transport() const {
    const char* name = nullptr;
    check(hixlPeerGetTransport(peer_, &name));
    return name;
  }
  hixlPeer_t get() const noexcept { return peer_; }
  bool operator==(const Peer&) const = default;

 private:
  using Call = decltype(hixlWrite);

  void issue(Call call, std::span<const Range> ranges, Note note, hixlTransfer_t* transfer) const {
    const char* const text = note ? (note->empty() ? "" : note->data()) : nullptr;  // an empty view may have no data
    check(call(peer_, ranges.data(), ranges.size(), text, note ? note->size() : 0, transfer));
  }
  Transfer start(Call call, std::span<const Range> ranges, Note note) const {
    hixlTransfer_t transfer = nullptr;
    issue(call, ranges, note, &transfer);
    return Transfer(transfer);
  }

  hixlPeer_t peer_;
};

struct Notification {
  Peer peer;
  std::string note;
};

class Endpoint {
 public:
  explicit Endpoint(const char* address = nullptr, const char* token = nullptr,
                    const hcclOptions_t* options = nullptr) {
    hixlEndpoint_t endpoint = nullptr;
    check(hixlEndpointCreate(&endpoint, address, token, options));
    endpoint_.reset(endpoint, hixlEndpointDestroy);
  }
  Endpoint(Endpoint&&) = default;
  Endpoint& operator=(Endpoint&&) = default;

  std::string address() const { return text(hixlEndpointGetAddress); }
  std::string token() const { return text(hixlEndpointGetToken); }

  // Nothing if none comes in time.
  std::optional<Notification> take_notification(Seconds longest = kForEver) const {
    hixlNotification_t taken;
    if (!detail::is_in_time(hixlTakeNotification(get(), &taken, longest.count()))) return std::nullopt;
    return Notification{Peer(taken.peer), {taken.note, taken.bytes}};
  }
  hixlEndpoint_t get() const noexcept { return endpoint_.get(); }

 private:
  friend class Connection;
  friend class KvCache;
  friend class Registration;

  std::string text(decltype(hixlEndpointGetAddress) query) const {
    const char* answer = nullptr;
    check(query(get(), &answer));
    return answer;
  }

  detail::SharedEndpoint endpoint_;
};

// A Peer that disconnects when it goes.
class Connection : public Peer {
 public:
  Connection(const Endpoint& endpoint, const std::string& address, const std::string& token, Seconds longest)
      : Peer(connect(endpoint, address, token, longest)), owned_(get(), {endpoint.endpoint_}) {}

 private:
  static hixlPeer_t connect(const Endpoint& endpoint, const std::string& address, const std::string& token,
                            Seconds longest) {
    hixlPeer_t peer = nullptr;
    check(hixlConnect(&peer, endpoint.get(), address.c_str(), token.c_str(), longest.count()));
    return peer;
  }

  detail::Owned<hixlPeer_t, hixlDisconnect> owned_;
};

// The memory must outlast it.
class Registration {
 public:
  Registration(const Endpoint& endpoint, void* memory, size_t bytes, unsigned rights = HIXL_PRIVATE,
               const char* name = nullptr)
      : endpoint_(endpoint.endpoint_) {
    check(hixlRegister(endpoint.get(), memory, bytes, rights, name, &key_));
  }
  Registration(Registration&&) = default;
  Registration& operator=(Registration other) noexcept {
    std::swap(endpoint_, other.endpoint_);
    std::swap(key_, other.key_);
    return *this;
  }
  ~Registration() {
    if (endpoint_) hixlDeregister(endpoint_.get(), key_);
  }

  Key key() const noexcept { return key_; }

 private:
  detail::SharedEndpoint endpoint_;
  Key key_ = 0;
};

class KvRemote {
 public:
  KvRemote(const Peer& peer, const std::string& name) {
    hixlKvRemote_t remote = nullptr;
    check(hixlKvRemoteOpen(&remote, peer.get(), name.c_str()));
    remote_.reset(remote);
  }

  KvLayout layout() const {
    KvLayout answer = HIXL_KV_LAYOUT_INITIALIZER;
    check(hixlKvRemoteGetLayout(get(), &answer));
    return answer;
  }
  // It points into `blocks`.
  KvPlace place(std::span<const int> blocks) const noexcept { return {get(), blocks.data(), blocks.size()}; }
  hixlKvRemote_t get() const noexcept { return remote_.get(); }

 private:
  detail::Owned<hixlKvRemote_t, hixlKvRemoteClose> remote_;
};

// All layers of a sequence's first tokens. It points into `blocks`.
inline KvSequence kv_sequence(uint64_t id, std::span<const int> blocks, size_t tokens) noexcept {
  KvSequence sequence = HIXL_KV_SEQUENCE_INITIALIZER;
  sequence.id = id;
  sequence.blocks = blocks.data();
  sequence.blockCount = blocks.size();
  sequence.tokens = tokens;
  return sequence;
}

// The buffers must outlast it.
class KvCache {
 public:
  using Places = std::span<const KvPlace>;

  KvCache(const Endpoint& endpoint, const std::string& name, const KvLayout& layout, std::span<void* const> buffers,
          unsigned rights = HIXL_PRIVATE) {
    if (std::cmp_not_equal(buffers.size(), int64_t{layout.layers} * layout.buffersPerLayer)) {
      throw Exception(hcclInvalidArgument, "a KV cache needs layers * buffersPerLayer buffers");
    }
    hixlKvCache_t cache = nullptr;
    check(hixlKvCacheCreate(&cache, endpoint.get(), name.c_str(), &layout, buffers.data(), rights));
    cache_ = {cache, {endpoint.endpoint_}};
  }

  void push(const KvSequence& sequence, Places places) const { issue(hixlKvPush, sequence, places, nullptr); }
  void pull(const KvSequence& sequence, Places places) const { issue(hixlKvPull, sequence, places, nullptr); }
  Transfer start_push(const KvSequence& sequence, Places places) const { return start(hixlKvPush, sequence, places); }
  Transfer start_pull(const KvSequence& sequence, Places places) const { return start(hixlKvPull, sequence, places); }

  void wait_layer(uint64_t id, int layer) const { check(hixlKvWaitLayer(get(), id, layer, kForEver.count())); }
  // False if it has yet to arrive.
  [[nodiscard]] bool wait_layer_for(uint64_t id, int layer, Seconds longest) const {
    return detail::is_in_time(hixlKvWaitLayer(get(), id, layer, longest.count()));
  }
  void release(uint64_t id) const { check(hixlKvRelease(get(), id)); }
  void set_load(uint64_t tokens) const { check(hixlKvSetLoad(get(), tokens)); }
  hixlKvCache_t get() const noexcept { return cache_.get(); }

 private:
  using Call = decltype(hixlKvPush);

  void issue(Call call, const KvSequence& sequence, Places places, hixlTransfer_t* transfer) const {
    check(call(get(), &sequence, places.data(), places.size(), transfer));
  }
  Transfer start(Call call, const KvSequence& sequence, Places places) const {
    hixlTransfer_t transfer = nullptr;
    issue(call, sequence, places, &transfer);
    return Transfer(transfer);
  }

  detail::Owned<hixlKvCache_t, hixlKvCacheDestroy> cache_;
};

// Gives an index into `decoders` for each of the lengths in `tokens`, or nothing if none answers in time.
inline std::optional<std::vector<size_t>> kv_assign(std::span<const KvRemote> decoders, std::span<const size_t> tokens,
                                                    Seconds longest) {
  std::vector<hixlKvRemote_t> handles;
  for (const KvRemote& decoder : decoders) handles.push_back(decoder.get());
  std::vector<size_t> chosen(tokens.size());
  const hcclResult_t result =
      hixlKvAssign(handles.data(), handles.size(), tokens.data(), tokens.size(), chosen.data(), longest.count());
  return detail::is_in_time(result) ? std::optional(std::move(chosen)) : std::nullopt;
}

}  // namespace hccl::inline cxx1::hixl

#endif
