#include "hixl/ranges.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "hixl/topics.h"

namespace hccl::hixl {
namespace {

// Ranges may be written in any order, so overlapping destinations would get a mix of their sources.
void check_destinations_apart(rma::Kind kind, std::span<const hixlRange_t> ranges) {
  if (ranges.size() < 2) return;
  struct Destination {
    std::pair<hixlKey_t, size_t> start;  // a key and an offset at the peer, or 0 and a local address
    const hixlRange_t* range;
  };
  std::vector<Destination> destinations;
  destinations.reserve(ranges.size());
  for (const hixlRange_t& range : ranges) {
    if (range.bytes == 0) continue;
    const bool is_local = kind == rma::Kind::kRead;
    destinations.push_back(
        {{is_local ? 0 : range.key, is_local ? reinterpret_cast<uintptr_t>(range.local) : range.offset}, &range});
  }
  if (!std::ranges::is_sorted(destinations, {}, &Destination::start)) {
    std::ranges::sort(destinations, {}, &Destination::start);
  }
  const auto clash = std::ranges::adjacent_find(destinations, [](const Destination& one, const Destination& next) {
    return one.start.first == next.start.first && next.start.second - one.start.second < one.range->bytes;
  });
  if (clash == destinations.end()) return;
  const auto [first, second] = std::minmax(clash[0].range, clash[1].range);
  reject("ranges[{}] and ranges[{}] write the same memory; use two transfers, which take effect in order",
         first - ranges.data(), second - ranges.data());
}

}  // namespace

std::shared_ptr<Completion> move_ranges(Connection& connection, rma::Kind kind, std::span<const hixlRange_t> ranges,
                                        std::optional<std::string_view> note) {
  const rma::Registry& registry = connection.endpoint_state().region_table.registry();
  rma::Request request;
  std::vector<rma::RegionTransfer>& segments = request.segments;
  for (const hixlRange_t& range : ranges) {
    if (range.bytes == 0) continue;
    const auto index = &range - ranges.data();
    const std::span local(static_cast<const std::byte*>(range.local), range.bytes);
    if (range.offset > SIZE_MAX - range.bytes) reject("ranges[{}] ends beyond any memory; was it negative?", index);
    if (segments.empty() || segments.back().key != range.key || !segments.back().local->contains(local)) {
      rma::RegionRef region_ref = registry.covering(local, kind == rma::Kind::kRead);
      if (!region_ref) {
        reject("ranges[{}]: no one registration of this endpoint has the {} bytes at {}{}", index, range.bytes,
               range.local, kind == rma::Kind::kRead ? " as writable memory" : "");
      }
      segments.push_back({kind, std::move(region_ref), range.key, request.pieces.size()});
    }
    ++segments.back().pieces;
    request.pieces.push_back(
        {static_cast<size_t>(local.data() - segments.back().local->memory.data()), range.offset, range.bytes});
  }
  check_destinations_apart(kind, ranges);
  if (note) segments.push_back({.kind = rma::Kind::kWrite, .text = encode(Topic::kNotification, *note)});
  auto completion = std::make_shared<Completion>(1);
  request.on_end = [completion](const Error* failure) { completion->complete_one(failure); };
  connection.submit(std::move(request));
  return completion;
}

}  // namespace hccl::hixl
