#pragma once

#include <map>
#include <optional>

#include "algorithms/custom/atlas.h"
#include "algorithms/custom/custom_algorithm.h"
#include "base/error.h"

namespace hccl {

// A custom algorithm's schedules for one job, as one rank keeps them. They are taken down once, so what runs is what
// was proved, and the author's code is never called from the data plane.
class Transcript {
 public:
  // A mistake is kept for prove(). Until then the algorithm runs nothing.
  Transcript(std::shared_ptr<const CustomAlgorithm> custom, const Atlas& atlas, int own_rank);
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;

  const Algorithm& algorithm() const { return algorithm_; }

  // Throws if the algorithm is wrong. The ranks share the work: each proves the calls whose root it is, and rank 0
  // those with none. So nothing is proved until all have succeeded, with the same digest.
  void prove() const;
  uint64_t digest() const { return digest_; }

  bool has_schedules_for(Collective pattern) const { return chapters_.contains(pattern); }
  // Any rank's with root 0, for the cost model, or the own rank's with any root.
  const Schedule& schedule(Collective pattern, int rank, int root) const;

  // The author's reason for each collective that it has declined.
  const std::map<Collective, std::string>& declined() const { return declined_; }

 private:
  struct Chapter {
    std::vector<Schedule> with_root_zero;  // of each rank
    std::vector<Schedule> with_own_root;   // likewise; empty if that is 0, or there is none
    std::vector<Schedule> own;             // for each root
  };

  void take_down(const Atlas& atlas, Collective collective);
  std::optional<std::vector<Schedule>> write_all(const Atlas& atlas, Collective collective, int root);
  void add_to_digest(const Schedule& schedule);
  Error refusal(Collective collective, int root, std::string_view flaw) const;

  std::shared_ptr<const CustomAlgorithm> custom_;
  Algorithm algorithm_;
  int own_rank_;
  int ranks_;
  std::map<Collective, Chapter> chapters_;
  std::map<Collective, std::string> declined_;
  std::optional<Error> mistake_;
  uint64_t digest_ = 0;
};

}  // namespace hccl
