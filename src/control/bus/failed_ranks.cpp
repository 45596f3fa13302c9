#include "control/bus/failed_ranks.h"

#include <algorithm>

namespace hccl::control {

bool FailedRanks::add(int rank, Kind kind) {
  const auto [known, is_new] = ranks_.emplace(rank, kind);
  const bool has_risen = known->second < kind;
  if (has_risen) known->second = kind;
  return is_new || has_risen;
}

bool FailedRanks::merge(const FailedRanks& other) {
  bool is_changed = false;
  for (const auto& [rank, kind] : other.ranks_) is_changed |= add(rank, kind);
  return is_changed;
}

int FailedRanks::count_of(Kind kind) const {
  return static_cast<int>(std::ranges::count_if(ranks_, [&](const auto& entry) { return entry.second == kind; }));
}

std::vector<int> FailedRanks::survivors(int ranks) const {
  std::vector<int> found;
  for (int rank = 0; rank < ranks; ++rank) {
    if (!contains(rank)) found.push_back(rank);
  }
  return found;
}

void FailedRanks::write(Writer& writer) const {
  for (auto next = ranks_.begin(); next != ranks_.end();) {
    const auto [first, kind] = *next;
    int length = 0;
    for (; next != ranks_.end() && next->first == first + length && next->second == kind; ++next) ++length;
    writer.put(length).put(first).put(kind);
  }
  writer.put(0);
}

FailedRanks FailedRanks::read(Reader& reader, int ranks) {
  FailedRanks failed_ranks;
  while (const int length = reader.get<int>()) {
    const int first = reader.get<int>();
    const auto kind = reader.get<Kind>();
    if (length < 0 || first < 0 || first > ranks - length || kind > Kind::kExited) throw Malformed();
    for (int rank = first; rank < first + length; ++rank) failed_ranks.add(rank, kind);
  }
  return failed_ranks;
}

}  // namespace hccl::control
