#pragma once

#include "engine/conflicts.h"
#include "engine/context.h"

namespace hccl {

struct BoundCall {
  Context* context;
  Call call;
};

// Decides how a list of calls runs: which travel as one pack, on which lanes, and what waits for what.
//
// Waiting is each rank's own affair, but packs and lanes must be the same on all. So they follow from the calls' shared
// arguments, and from buffers only among collectives in which all ranks read and write alike. If ranks still differ,
// their signatures do.
class Arrangement {
 public:
  // What becomes one operation. Units are in the order of their first calls.
  struct Unit {
    size_t first_call;
    size_t calls = 0;
    size_t bytes = 0;
    uint64_t digest = 0;  // of its calls' counts, and their places among their communicator's collectives
    Lane lane = Lane::kCollective;
  };

  struct Wait {
    size_t unit;
    size_t earlier;

    auto operator<=>(const Wait&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // In a group, only the collectives of one communicator keep an order among themselves.
  void arrange_group(std::span<const BoundCall> calls);

  // In a graph all calls do. A collective that follows a call of another communicator, or a transfer, may then not be
  // moved up into an earlier pack. This gives a 1 for each of those. The next takes the union of all ranks' answers.
  std::vector<uint8_t> find_fences(std::span<const BoundCall> calls);
  void arrange_graph(std::span<const BoundCall> calls, std::span<const uint8_t> fences);

  std::span<const Unit> units() const { return units_; }
  size_t unit_of(size_t call) const { return unit_of_[call]; }
  // In the order of their units.
  std::span<const Wait> waits() const { return waits_; }

 private:
  // One communicator's collectives.
  struct Party {
    const Context* context;
    uint64_t placed = 0;
    size_t fence = 0;
    size_t large_units = 0;
    std::array<size_t, kCollectiveLanes.size()> loads{};
  };

  // A pack that later calls may join.
  struct Opening {
    const Context* context;
    const Call* first;
    size_t unit;
  };

  Party& party_of(const Context* context, size_t call);
  void find_conflicts(std::span<const BoundCall> calls, bool is_graph);
  void lay_out(std::span<const BoundCall> calls, std::span<const uint8_t> fences);
  size_t place(const BoundCall& bound, size_t index, std::span<const Conflict> conflicts, bool is_fenced);
  std::optional<size_t> find_pack(const BoundCall& bound, std::span<const Conflict> conflicts);
  void open_pack(const BoundCall& bound, size_t unit);
  void choose_lanes(std::span<const BoundCall> calls);

  std::vector<Unit> units_;
  std::vector<size_t> unit_of_;
  std::vector<Wait> waits_;

  // These only keep their room.
  ConflictFinder finder_;
  std::vector<Conflict> conflicts_;
  std::vector<Party> parties_;
  std::vector<Opening> openings_;
};

}  // namespace hccl
