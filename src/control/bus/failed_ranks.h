#pragma once

#include <map>
#include <vector>

#include "base/serialize.h"

namespace hccl::control {

// The set of ranks that are gone, and why. It only grows, and a rank's Kind only rises, so merges commute.
class FailedRanks {
 public:
  // All but the last may still be running: in a later communicator, or behind a firewall or a partition.
  enum class Kind : uint8_t { kLeft, kRefusing, kSilent, kExited };

  // These return whether the set has changed.
  bool add(int rank, Kind kind);
  bool merge(const FailedRanks& other);

  bool contains(int rank) const { return ranks_.contains(rank); }
  int count_of(Kind kind) const;
  const std::map<int, Kind>& all() const { return ranks_; }

  // Returns those of the first `ranks` ranks that are not in the set.
  std::vector<int> survivors(int ranks) const;
  // Whether the survivors are a quorum: a majority of the ranks that are not known to have exited. The other side of a
  // partition then cannot have one too.
  bool leaves_quorum(int ranks) const { return 2 * (ranks - std::ssize(ranks_)) > ranks - count_of(Kind::kExited); }

  // The encoding is run-length, because the ranks of a host tend to fail together.
  void write(Writer& writer) const;
  static FailedRanks read(Reader& reader, int ranks);

  bool operator==(const FailedRanks&) const = default;

 private:
  std::map<int, Kind> ranks_;
};

}  // namespace hccl::control
