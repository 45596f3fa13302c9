#include "hixl/kv_remote.h"

#include <numeric>
#include <set>

#include "hixl/topics.h"

namespace hccl::hixl {
namespace {

using Loads = std::set<std::pair<uint64_t, size_t>>;  // with their decoders

Loads ask_for_loads(std::span<const std::shared_ptr<KvRemote>> decoders, Duration timeout) {
  std::vector<std::shared_ptr<Completion>> rpcs;
  for (const auto& decoder : decoders) {
    rpcs.push_back(decoder->connection->start_rpc(encode(Topic::kKvLoad, decoder->key)));
  }
  const Time deadline = Clock::now() + timeout;
  Loads loads;
  size_t failures = 0;
  for (size_t index = 0; index < rpcs.size(); ++index) {
    try {
      if (!rpcs[index]->await(std::max(deadline - Clock::now(), Duration::zero()))) continue;
      loads.emplace(Reader(rpcs[index]->response).get<uint64_t>(), index);
    } catch (const Error& error) {
      ++failures;
      if (failures == decoders.size()) throw Error(hcclRemoteError, "no decoder can take work: {}", error.what());
    }
  }
  return loads;
}

}  // namespace

KvRemote KvRemote::open(std::shared_ptr<Connection> connection, std::string_view name) {
  const std::string response = connection->run_rpc(encode(Topic::kKvOpen, name));
  Reader reader(response);
  const auto key = reader.get<Key>();
  return {std::move(connection), key, KvLayout(reader.get<hixlKvLayout_t>())};
}

// Greedy: the longest sequence first, each to the decoder with the least load.
bool assign_by_load(std::span<const std::shared_ptr<KvRemote>> decoders, std::span<const size_t> tokens,
                    std::span<size_t> chosen, Duration timeout) {
  Loads loads = ask_for_loads(decoders, timeout);
  if (loads.empty()) return false;
  std::vector<size_t> order(tokens.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(~tokens[index], index); });
  for (const size_t index : order) {
    auto least = loads.extract(loads.begin());
    auto& [load, decoder] = least.value();
    load += std::min<uint64_t>(tokens[index], UINT64_MAX - load);
    chosen[index] = decoder;
    loads.insert(std::move(least));
  }
  return true;
}

}  // namespace hccl::hixl
