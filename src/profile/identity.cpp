#include "profile/identity.h"

#include <set>

#include "base/mutex.h"
#include "base/process.h"
#include "control/bootstrap/launcher.h"

namespace hccl::profile {
namespace {

// The job is the launcher's, if that is larger, and else this process's first communicator of several ranks.
control::JobPlace place_of_independent(const control::PeerTable& peer_table, int rank) {
  struct FirstJob {
    Mutex mutex;
    control::JobPlace place GUARDED_BY(mutex);
  };
  const control::JobPlace own{rank, peer_table.size()};
  for (int other = 0; other < peer_table.size(); ++other) {
    const bool is_here = peer_table[other].process_id == peer_table[rank].process_id &&
                         peer_table[other].machine == peer_table[rank].machine;
    if (is_here && other != rank) return own;  // ranks that are threads
  }
  if (const std::optional<control::JobPlace> launched = control::launched_place();
      launched && launched->ranks > own.ranks) {
    return *launched;
  }
  auto& first = process_local<FirstJob>();
  const LockGuard lock(first.mutex);
  if (first.place.ranks <= 1) first.place = own;
  return first.place;
}

// The new ranks of a grow get numbers that no rank has had, so that they overwrite no dead rank's trace.
control::JobPlace place_in(const control::PeerTable& peer_table, int rank) {
  control::JobPlace place = peer_table[rank].job_place;
  for (int other = 0; other < peer_table.size(); ++other) {
    place.ranks = std::max(place.ranks, peer_table[other].job_place.ranks);
  }
  if (place.ranks == 0) return place_of_independent(peer_table, rank);
  place.ranks = std::min(place.ranks, INT32_MAX - peer_table.size());
  for (int other = 0; other < peer_table.size(); ++other) {
    if (peer_table[other].job_place.ranks > 0) continue;
    if (other == rank) place.rank = place.ranks;
    ++place.ranks;
  }
  return place;
}

}  // namespace

Identity identify(const control::PeerTable& peer_table, int rank, std::string name) {
  const std::string id = fmt::format("{:012x}", peer_table.public_id() >> 16);
  std::set<int> hosts;
  for (int other = 0; other < peer_table.size(); ++other) hosts.insert(peer_table.address_of(other).host);
  return {id, std::move(name), rank, peer_table.size(), static_cast<int>(hosts.size()), place_in(peer_table, rank)};
}

}  // namespace hccl::profile
