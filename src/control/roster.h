#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "control/rendezvous.h"
#include "topology/cpu_budget.h"

namespace hccl {

// What a rank tells the others at init.
struct Member {
  static Member describe_self(const Settings& settings, uint64_t endpoint);
  static Member decode(std::string_view text);
  std::string encode() const;

  // A setting on which all ranks must agree.
  struct Shared {
    std::string name;
    std::string shown;
    uint64_t digest;
  };

  Secret job_id;      // rank 0's is the job's
  uint64_t endpoint;  // the name of its control socket
  int32_t process_id;
  std::string host_name;
  std::string host_id;
  CpuBudget budget;
  std::vector<Shared> shared;
};

// The facts that all ranks hold. Every shared choice is made from these.
class Roster {
 public:
  // Throws, with the same words on every rank, if they cannot work together.
  explicit Roster(const std::vector<std::string>& texts);

  int size() const { return static_cast<int>(members_.size()); }
  const Member& operator[](int rank) const { return members_[static_cast<size_t>(rank)]; }
  const Secret& job_id() const { return members_.front().job_id; }

  double ranks_per_cpu() const;
  int ranks_on(const CpuSet& cpus) const;

  // As in "rank 2 (pid 4711 on node3)".
  std::string describe(int rank) const;

 private:
  std::vector<Member> members_;
};

}  // namespace hccl
