#include "engine/conflicts.h"

#include <algorithm>
#include <map>

namespace hccl {

void ConflictFinder::add(size_t index, const void* scope, const Call& call, int rank, int ranks) {
  const size_t width = info(call.type).size;
  const auto add_range = [&](const void* buffer, size_t first, size_t count, bool writes) {
    const Place begin{reinterpret_cast<uintptr_t>(scope), reinterpret_cast<uintptr_t>(buffer) + first * width};
    if (buffer && count > 0) accesses_.push_back({begin, {begin.first, begin.second + count * width}, index, writes});
  };
  const auto add_buffer = [&](const void* buffer, const Pieces& pieces, bool is_whole, bool writes) {
    if (!pieces.counts) return add_range(buffer, 0, call.count * static_cast<size_t>(is_whole ? ranks : 1), writes);
    if (!pieces.offsets) return add_range(buffer, 0, pieces.counts[rank], writes);
    for (int piece = 0; piece < ranks; ++piece) add_range(buffer, pieces.offsets[piece], pieces.counts[piece], writes);
  };
  // A transfer to this rank itself has both buffers, and any other has one.
  const bool is_transfer = is_point_to_point(call.collective);
  if (is_transfer || reads_input(call.collective, rank == call.root)) {
    add_buffer(call.input, call.input_pieces, is_input_whole(call.collective), false);
  }
  if (is_transfer || writes_output(call.collective, rank == call.root)) {
    add_buffer(call.output, call.output_pieces, is_output_whole(call.collective), true);
  }
  if (call.blend) add_range(call.blend->other, 0, call.count, false);
  add_range(call.scalar.location, 0, 1, false);
}

// Keeps the runs of overlapping accesses that have several calls and a writer.
void ConflictFinder::drop_harmless() {
  if (!std::ranges::is_sorted(accesses_, {}, &Access::begin)) std::ranges::sort(accesses_, {}, &Access::begin);
  auto kept = accesses_.begin();
  for (auto first = accesses_.begin(), last = first; first != accesses_.end(); first = last) {
    bool has_writer = false;
    bool has_several_calls = false;
    for (Place end = first->end; last != accesses_.end() && last->begin < end; ++last) {
      end = std::max(end, last->end);
      has_writer |= last->writes;
      has_several_calls |= last->call != first->call;
    }
    if (has_writer && has_several_calls) kept = kept == first ? last : std::copy(first, last, kept);
  }
  accesses_.erase(kept, accesses_.end());
}

void ConflictFinder::find(std::vector<Conflict>& conflicts) {
  struct Users {
    std::optional<size_t> writer;
    std::vector<size_t> readers;  // since then
  };
  conflicts.clear();
  drop_harmless();
  if (accesses_.empty()) return;
  std::ranges::sort(accesses_, {}, [](const Access& access) { return std::pair(access.call, access.writes); });

  std::map<Place, Users> stretches{{}};  // each lasts until the next
  const auto cut_at = [&](Place place) {
    return stretches.try_emplace(place, std::prev(stretches.upper_bound(place))->second).first;
  };
  for (const Access& access : accesses_) {
    const auto follow = [&](size_t earlier, bool passes_data) {
      if (earlier != access.call) conflicts.push_back({access.call, earlier, passes_data});
    };
    const auto first = cut_at(access.begin);
    const auto last = cut_at(access.end);
    for (auto stretch = first; stretch != last; ++stretch) {
      Users& users = stretch->second;
      if (users.writer) follow(*users.writer, !access.writes);
      if (access.writes) {
        for (const size_t reader : users.readers) follow(reader, false);
      } else {
        users.readers.push_back(access.call);
      }
    }
    if (!access.writes) continue;
    first->second = {access.call, {}};
    stretches.erase(std::next(first), last);
  }
}

}  // namespace hccl
