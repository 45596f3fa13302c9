#pragma once

#include <memory>
#include <vector>

#include "engine/arrangement.h"
#include "engine/operation.h"

namespace hccl {

// Calls that are kept to run later, with their own copies of the caller's count arrays.
class Batch {
 public:
  using Entry = BoundCall;

  void add(Context& context, const Call& call);
  void clear();
  void set_critical() { is_critical_ = true; }
  // Before seal().
  Batch copy() const;
  Batch extract(const Context& context);

  // These two make it a graph, whose copies need not be arranged again. See Arrangement.
  std::vector<uint8_t> find_fences();
  void arrange_as_graph(std::span<const uint8_t> fences);

  // Makes the operations, as for a group unless it is a graph. Nothing may be added afterwards.
  std::span<Operation> seal();

  std::span<const Entry> entries() const { return entries_; }

 private:
  void keep(const size_t*& array, int ranks);
  void pair_transfers_to_self();
  void gather_members();

  std::vector<Entry> entries_;
  bool is_critical_ = false;
  bool is_graph_ = false;

  // These and their room are reused after clear().
  std::vector<std::vector<size_t>> arrays_;
  size_t arrays_used_ = 0;
  Arrangement arrangement_;
  std::vector<size_t> ends_of_units_;  // among the members
  std::vector<const Call*> members_;
  std::vector<Pack> packs_;
  std::vector<const Operation*> prerequisites_;
  std::vector<Operation> operations_;
};

}  // namespace hccl
