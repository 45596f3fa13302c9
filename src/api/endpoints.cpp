#include "api/transfer.h"
#include "comm/options.h"
#include "hixl/kv_cache.h"
#include "hixl/ranges.h"
#include "hixl/topics.h"

using namespace hccl;
using namespace hccl::api;

namespace {

hcclResult_t transfer_ranges(const char* function, rma::Kind kind, hixlPeer_t peer, const hixlRange_t* ranges,
                             size_t count, const void* note, size_t note_bytes, hixlTransfer_t* transfer) {
  return guarded(function, nullptr, [&] {
    hixl::run_transfer(transfer, [&] {
      if (note_bytes > 0) required(note, "note");
      if (note_bytes > HIXL_MAX_NOTE_BYTES) {
        reject("a note has at most {} bytes, not {}", HIXL_MAX_NOTE_BYTES, note_bytes);
      }
      std::optional<std::string_view> text;
      if (note) text.emplace(static_cast<const char*>(note), note_bytes);
      return hixl::move_ranges(*hixl::find(peer), kind, hixl::checked_array(ranges, count, "ranges"), text);
    });
  });
}

// A transfer's failure is logged once, however often it is queried.
hcclResult_t result_of(const char* function, hixl::Completion& completion, Duration timeout) {
  try {
    return success_if(completion.await(timeout));
  } catch (...) {
    return report_current_error(function, nullptr, completion.has_shown_failure.exchange(true));
  }
}

}  // namespace

hcclResult_t hixlEndpointCreate(hixlEndpoint_t* endpoint, const char* address, const char* token,
                                const hcclOptions_t* options) {
  return guarded(__func__, nullptr, [&] {
    *required(endpoint, "endpoint") = nullptr;
    const std::string its_token = token ? token : fmt::format("{:016x}{:016x}", random_word(), random_word());
    *endpoint = static_cast<hixlEndpoint_t>(
        HandleMap<hixl::Endpoint>::create(address ? address : "", its_token, comm::device_in(options)));
  });
}

hcclResult_t hixlEndpointDestroy(hixlEndpoint_t endpoint) {
  return guarded(__func__, nullptr, [&] {
    if (!endpoint) return;
    HandleMap<hixl::Endpoint>::take(endpoint, "endpoint")->close();
    HandleMap<hixl::KvCache>::remove_if([](const hixl::KvCache& cache) { return cache.endpoint().is_closed(); });
  });
}

hcclResult_t hixlEndpointGetAddress(hixlEndpoint_t endpoint, const char** address) {
  return guarded(__func__, nullptr, [&] { *required(address, "address") = hixl::find(endpoint)->address().c_str(); });
}

hcclResult_t hixlEndpointGetToken(hixlEndpoint_t endpoint, const char** token) {
  return guarded(__func__, nullptr, [&] { *required(token, "token") = hixl::find(endpoint)->token().c_str(); });
}

hcclResult_t hixlRegister(hixlEndpoint_t endpoint, void* memory, size_t bytes, unsigned rights, const char* name,
                          hixlKey_t* key) {
  return guarded(__func__, nullptr, [&] {
    *required(key, "key") = 0;
    if (bytes == 0) reject("there is nothing to register in 0 bytes");
    const std::array buffers{hixl::checked_array(static_cast<std::byte*>(memory), bytes, "memory")};
    *key = hixl::find(endpoint)->state().region_table.add({name ? hixl::checked_name(name) : ""}, buffers, rights).key;
  });
}

hcclResult_t hixlDeregister(hixlEndpoint_t endpoint, hixlKey_t key) {
  return guarded(__func__, nullptr, [&] { hixl::find(endpoint)->deregister(key, false); });
}

hcclResult_t hixlConnect(hixlPeer_t* peer, hixlEndpoint_t endpoint, const char* address, const char* token,
                         double seconds) {
  return guarded(__func__, nullptr, [&] {
    *required(peer, "peer") = nullptr;
    *peer = hixl::find(endpoint)->connect(required(address, "address"), required(token, "token"), to_duration(seconds));
  });
}

hcclResult_t hixlDisconnect(hixlPeer_t peer) {
  return guarded(__func__, nullptr, [&] {
    if (peer) HandleMap<hixl::Connection>::take(peer, "peer")->end("was ended by hixlDisconnect");
  });
}

hcclResult_t hixlPeerQuery(hixlPeer_t peer) {
  return guarded(__func__, nullptr, [&] {
    const std::optional<Error> failure = hixl::find(peer)->failure();
    try {
      if (failure) throw Error(*failure);
      return hcclSuccess;
    } catch (...) {
      return report_current_error("hixlPeerQuery", nullptr, true);
    }
  });
}

hcclResult_t hixlPeerGetTransport(hixlPeer_t peer, const char** transport) {
  return guarded(__func__, nullptr, [&] { *required(transport, "transport") = hixl::find(peer)->transport(); });
}

hcclResult_t hixlLookup(hixlPeer_t peer, const char* name, hixlKey_t* key, size_t* bytes) {
  return guarded(__func__, nullptr, [&] {
    *required(key, "key") = 0;
    const std::string response = hixl::find(peer)->run_rpc(encode(hixl::Topic::kLookup, hixl::checked_name(name)));
    Reader reader(response);
    *key = reader.get<hixlKey_t>();
    if (bytes) *bytes = reader.get<size_t>();
  });
}

hcclResult_t hixlWrite(hixlPeer_t peer, const hixlRange_t* ranges, size_t count, const void* note, size_t noteBytes,
                       hixlTransfer_t* transfer) {
  return transfer_ranges(__func__, rma::Kind::kWrite, peer, ranges, count, note, noteBytes, transfer);
}

hcclResult_t hixlRead(hixlPeer_t peer, const hixlRange_t* ranges, size_t count, const void* note, size_t noteBytes,
                      hixlTransfer_t* transfer) {
  return transfer_ranges(__func__, rma::Kind::kRead, peer, ranges, count, note, noteBytes, transfer);
}

hcclResult_t hixlTransferWait(hixlTransfer_t transfer, double seconds) {
  return guarded(__func__, nullptr, [&] {
    return result_of("hixlTransferWait", *HandleMap<hixl::Completion>::find(transfer, "transfer"),
                     to_duration(seconds));
  });
}

hcclResult_t hixlTransferDestroy(hixlTransfer_t transfer) {
  return guarded(__func__, nullptr, [&] {
    if (!transfer) return hcclSuccess;
    return result_of("hixlTransferDestroy", *HandleMap<hixl::Completion>::take(transfer, "transfer"), hixl::kForEver);
  });
}

hcclResult_t hixlTakeNotification(hixlEndpoint_t endpoint, hixlNotification_t* notification, double seconds) {
  return guarded(__func__, nullptr, [&] {
    hixlNotification_t& taken = *required(notification, "notification");
    return success_if(hixl::find(endpoint)->state().notifications.take(taken, to_duration(seconds)));
  });
}
