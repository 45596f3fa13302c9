#pragma once

#include <memory>

#include "collectives.h"
#include "options.h"

namespace perf {

// One row of the table.
struct Case {
  size_t bytes;
  const Type& type;
  const Op& op;
  int root;
};

struct Measurement {
  double microseconds = 0;
  std::optional<size_t> wrong;
};

// One rank's buffers, and its part in timing and checking. All ranks get the same results.
class Rank {
 public:
  // The collective runs on `comm`, which is `world` or a part of it.
  Rank(const Collective& collective, const Options& options, hcclComm_t world, hcclComm_t comm);
  ~Rank();
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  int ranks() const { return ranks_; }
  size_t count_of(const Case& test) const;
  Measurement measure(const Case& test, bool in_place);

 private:
  using Buffer = std::unique_ptr<std::byte, void (*)(std::byte*)>;

  Buffer allocate();
  Call make_call(const Case& test, bool in_place) const;
  size_t length(const Call& call, bool is_whole) const {
    return is_whole ? call.count * static_cast<size_t>(ranks_) : call.count;
  }
  void iterate(const Call& call) const;
  double time(const Call& call) const;
  size_t count_wrong(const Case& test, const Call& call);

  const Collective& collective_;
  const Options& options_;
  hcclComm_t world_;
  hcclComm_t comm_;
  int rank_ = 0;
  int ranks_ = 0;
  uint64_t seed_ = 0;
  std::vector<void*> registrations_;
  std::vector<hcclWindow_t> windows_;
  Buffer input_;
  Buffer output_;
};

}  // namespace perf
