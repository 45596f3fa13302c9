#include "comm/submit/group_hazards.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>

namespace hccl::comm {
namespace {

bool is_transfer_call(const engine::BoundCall& bound) { return is_point_to_point(bound.call.collective); }

template <class Visit>
void visit_accesses(const engine::BoundCall& bound, Visit visit) {
  engine::for_each_exact_access(bound.call, bound.comm_state->resources().rank, bound.comm_state->ranks(), visit);
}

std::string describe_in_group(const engine::BoundCall& bound) {
  const engine::Call& call = bound.call;
  return fmt::format("rank {}'s {} of {} {}", bound.comm_state->resources().rank,
                     engine::is_rma(call) ? "put" : info(call.collective).name, call.count, info(call.type).name);
}

}  // namespace

std::span<const engine::Hazard> GroupHazards::check(std::span<const engine::BoundCall> calls,
                                                    std::span<const CommLock> comm_locks) {
  hazards_.clear();
  if (calls.size() > 1 && std::ranges::any_of(calls, is_transfer_call)) refuse_hazards_of_transfers(calls);
  if (comm_locks.size() > 1) find_hazards_between_communicators(calls);
  if (!hazards_.empty()) refuse_circular_waits(calls, comm_locks);
  return hazards_;
}

// A sweep by address. A range overlaps some earlier one of a kind exactly if it overlaps the one that ends last.
void GroupHazards::refuse_hazards_of_transfers(std::span<const engine::BoundCall> calls) {
  accesses_.clear();
  for (size_t index = 0; index < calls.size(); ++index) {
    visit_accesses(calls[index], [&](const engine::BufferAccess& range) { accesses_.push_back({range, index}); });
  }
  std::ranges::sort(accesses_, {}, [](const Access& access) { return access.range.begin; });

  std::array<const Access*, 4> furthest{};  // for reads and writes, of collectives and transfers
  for (const Access& access : accesses_) {
    const bool is_transfer = is_transfer_call(calls[access.call]);
    for (const Access* other : furthest) {
      if (!other || other->range.end <= access.range.begin || !(other->range.writes || access.range.writes)) continue;
      if (!is_transfer && !is_transfer_call(calls[other->call])) continue;
      reject(
          "{} and {} share memory that one of them writes, but a group's transfers run in no order; use two groups, or "
          "separate buffers",
          describe_in_group(calls[std::min(access.call, other->call)]),
          describe_in_group(calls[std::max(access.call, other->call)]));
    }
    const Access*& own_kind = furthest[(is_transfer ? 2U : 0U) + (access.range.writes ? 1U : 0U)];
    if (!own_kind || own_kind->range.end < access.range.end) own_kind = &access;
  }
}

void GroupHazards::find_hazards_between_communicators(std::span<const engine::BoundCall> calls) {
  finder_.clear();
  for (size_t index = 0; index < calls.size(); ++index) {
    if (is_transfer_call(calls[index])) continue;
    visit_accesses(calls[index], [&](const engine::BufferAccess& range) { finder_.add(index, nullptr, range); });
  }
  finder_.find(hazards_);
  std::erase_if(hazards_, [&](const engine::Hazard& hazard) {
    return calls[hazard.earlier].comm_state == calls[hazard.later].comm_state;
  });
}

// One thread may drive several ranks of a communicator. A rank's part in a collective cannot wait for another rank's
// part in the same or a later one.
void GroupHazards::refuse_circular_waits(std::span<const engine::BoundCall> calls,
                                         std::span<const CommLock> comm_locks) const {
  std::map<const engine::CommState*, uint64_t> communicator_ids;
  for (const CommLock& comm_lock : comm_locks) {
    communicator_ids[&comm_lock->comm_state()] = comm_lock->session().peer_table().public_id();
  }
  std::map<const engine::CommState*, uint64_t> counts;
  std::vector<uint64_t> numbers;
  for (const engine::BoundCall& bound : calls) {
    if (is_transfer_call(bound)) {
      numbers.push_back(0);
    } else {
      ++counts[bound.comm_state];
      numbers.push_back(bound.comm_state->queue_of(bound.call).issued + counts[bound.comm_state]);
    }
  }
  for (const engine::Hazard& hazard : hazards_) {
    const engine::BoundCall& earlier = calls[hazard.earlier];
    const engine::BoundCall& later = calls[hazard.later];
    if (communicator_ids[earlier.comm_state] != communicator_ids[later.comm_state]) continue;
    if (numbers[hazard.earlier] < numbers[hazard.later]) continue;
    reject("{} and {} share memory that one of them writes, but must run together; give each rank its own buffers",
           describe_in_group(earlier), describe_in_group(later));
  }
}

}  // namespace hccl::comm
