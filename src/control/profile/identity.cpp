#include "control/profile/identity.h"

#include <set>

#include "base/process.h"
#include "base/text.h"

namespace hccl {
namespace {

// A process holds several ranks if they are threads.
int rank_in_first_job(const std::string& id, int rank) {
  struct FirstJob {
    std::mutex mutex;
    std::string id;
    std::set<int> ranks;
  };
  auto& first = process_local<FirstJob>();
  const std::lock_guard lock(first.mutex);
  if (first.id.empty()) first.id = id;
  if (first.id == id) first.ranks.insert(rank);
  return first.ranks.size() > 1 ? rank : *first.ranks.begin();
}

}  // namespace

Identity identify(const Roster& roster, int rank, std::optional<int> job_rank, std::string name) {
  // Not from the job's id, which is a secret.
  std::string id = fmt::format("{:012x}", fingerprint(std::to_string(roster[0].endpoint)) >> 16);
  std::set<int> hosts;
  for (int other = 0; other < roster.size(); ++other) hosts.insert(roster.contact(other).host);
  if (!job_rank) job_rank = rank_in_first_job(id, rank);
  return {std::move(id), std::move(name), rank, roster.size(), static_cast<int>(hosts.size()), *job_rank};
}

}  // namespace hccl
