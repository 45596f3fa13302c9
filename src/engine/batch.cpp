#include "engine/batch.h"

namespace hccl {

void Batch::keep(const size_t*& array, int ranks) {
  if (!array) return;
  if (arrays_used_ == arrays_.size()) arrays_.emplace_back();
  std::vector<size_t>& copy = arrays_[arrays_used_++];
  copy.assign(array, array + ranks);
  array = copy.data();
}

void Batch::add(Context& context, const Call& call) {
  Call kept = call;
  for (Pieces* pieces : {&kept.input_pieces, &kept.output_pieces}) {
    keep(pieces->counts, context.ranks());
    keep(pieces->offsets, context.ranks());
  }
  entries_.push_back({&context, kept});
}

Batch Batch::copy() const {
  Batch twin;
  for (const Entry& entry : entries_) twin.add(*entry.context, entry.call);
  twin.is_critical_ = is_critical_;
  twin.is_graph_ = is_graph_;
  if (is_graph_) twin.arrangement_ = arrangement_;
  return twin;
}

Batch Batch::extract(const Context& context) {
  Batch part;
  part.is_critical_ = is_critical_;
  for (const Entry& entry : entries_) {
    if (entry.context == &context) part.add(*entry.context, entry.call);
  }
  std::erase_if(entries_, [&](const Entry& entry) { return entry.context == &context; });
  return part;
}

void Batch::clear() {
  entries_.clear();
  is_critical_ = is_graph_ = false;
  packs_.clear();
  prerequisites_.clear();
  operations_.clear();
  arrays_used_ = 0;
}

// Each send to self and its receive become one copy.
void Batch::pair_transfers_to_self() {
  const auto is_to_self = [](const Entry& entry) {
    return is_point_to_point(entry.call.collective) && entry.call.root == entry.context->resources().rank;
  };
  for (auto first = entries_.begin(); first != entries_.end(); ++first) {
    if (!is_to_self(*first)) continue;
    const auto second = std::find_if(first + 1, entries_.end(), [&](const Entry& entry) {
      return is_to_self(entry) && entry.context == first->context && entry.call.collective != first->call.collective;
    });
    Call& call = first->call;
    if (second == entries_.end() || second->call.count != call.count || second->call.type != call.type) {
      throw Error(hcclInvalidUsage,
                  "rank {} made a {} of {} {} with itself as the peer; put the other half, with the same count and "
                  "type, in the same group",
                  call.root, info(call.collective).name, call.count, info(call.type).name);
    }
    if (call.collective == Collective::kSend) call.output = second->call.output;
    if (call.collective == Collective::kRecv) call.input = second->call.input;
    entries_.erase(second);
  }
}

std::vector<uint8_t> Batch::find_fences() {
  pair_transfers_to_self();
  return arrangement_.find_fences(entries_);
}

void Batch::arrange_as_graph(std::span<const uint8_t> fences) {
  arrangement_.arrange_graph(entries_, fences);
  is_graph_ = true;
}

// A counting sort of the calls by their units.
void Batch::gather_members() {
  ends_of_units_.clear();
  for (size_t start = 0; const Arrangement::Unit& unit : arrangement_.units()) {
    ends_of_units_.push_back(std::exchange(start, start + unit.calls));
  }
  members_.resize(entries_.size());
  for (size_t call = 0; call < entries_.size(); ++call) {
    members_[ends_of_units_[arrangement_.unit_of(call)]++] = &entries_[call].call;
  }
}

std::span<Operation> Batch::seal() {
  if (!is_graph_) {
    pair_transfers_to_self();
    arrangement_.arrange_group(entries_);
  }
  const std::span units = arrangement_.units();
  if (units.size() < entries_.size()) gather_members();
  // They point at each other.
  packs_.reserve(std::min(units.size(), entries_.size() - units.size()));
  prerequisites_.reserve(arrangement_.waits().size());
  operations_.reserve(units.size());

  std::span waits = arrangement_.waits();
  for (size_t number = 0; number < units.size(); ++number) {
    const Arrangement::Unit& unit = units[number];
    const size_t earlier_prerequisites = prerequisites_.size();
    for (; !waits.empty() && waits.front().unit == number; waits = waits.subspan(1)) {
      prerequisites_.push_back(&operations_[waits.front().earlier]);
    }
    Pack* pack = nullptr;
    if (unit.calls > 1)
      pack = &packs_.emplace_back(std::span(members_).first(ends_of_units_[number]).last(unit.calls), unit.digest);
    const auto& [context, call] = entries_[unit.first_call];
    operations_.emplace_back(
        *context, pack ? pack->call() : call,
        Operation::Role{pack, unit.lane, std::span(prerequisites_).subspan(earlier_prerequisites), is_critical_});
  }
  return operations_;
}

}  // namespace hccl
