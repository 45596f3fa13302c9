#include "hixl/ranges.h"

#include "hixl/topics.h"

namespace hccl::hixl {

std::shared_ptr<Outcome> move_ranges(Connection& connection, onesided::Kind kind, std::span<const hixlRange_t> ranges,
                                     std::optional<std::string_view> note) {
  const onesided::Registry& registry = connection.holdings().catalogue.registry();
  onesided::Request request;
  std::vector<onesided::Leg>& legs = request.legs;
  for (const hixlRange_t& range : ranges) {
    if (range.bytes == 0) continue;
    const auto index = &range - ranges.data();
    const std::span local(static_cast<const std::byte*>(range.local), range.bytes);
    if (range.offset > SIZE_MAX - range.bytes) reject("ranges[{}] ends beyond any memory; was it negative?", index);
    if (legs.empty() || legs.back().key != range.key || !legs.back().local->contains(local)) {
      onesided::Lease lease = registry.covering(local, kind == onesided::Kind::kRead);
      if (!lease) {
        reject("ranges[{}]: no one registration of this endpoint has the {} bytes at {}{}", index, range.bytes,
               range.local, kind == onesided::Kind::kRead ? " as writable memory" : "");
      }
      legs.push_back({kind, std::move(lease), range.key, request.pieces.size()});
    }
    ++legs.back().pieces;
    request.pieces.push_back(
        {static_cast<size_t>(local.data() - legs.back().local->memory.data()), range.offset, range.bytes});
  }
  if (note) legs.push_back({.kind = onesided::Kind::kWrite, .text = encode(Topic::kNotification, *note)});
  auto outcome = std::make_shared<Outcome>(1);
  request.on_end = [outcome](const Error* failure) { outcome->end_one(failure); };
  connection.submit(std::move(request));
  return outcome;
}

}  // namespace hccl::hixl
