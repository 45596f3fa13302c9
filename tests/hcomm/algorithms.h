#pragma once

#include <functional>
#include <hccl/hcomm.hpp>

#include "support/trial.h"

#define SWING_PLUGIN PLUGIN_FOLDER "/libswing.so"

namespace test {

namespace hcomm = hccl::hcomm;
using Write = std::function<void(hcomm::Schedule&)>;

constexpr unsigned kAllCollectives = 0xff;

class ScopedAlgorithm {
 public:
  ScopedAlgorithm(std::string name, unsigned collectives, Write write, unsigned flags = 0);
  ~ScopedAlgorithm();
  ScopedAlgorithm(const ScopedAlgorithm&) = delete;
  ScopedAlgorithm& operator=(const ScopedAlgorithm&) = delete;

 private:
  std::string name_;
};

// What the collective of a schedule asks for. An AlltoAll starts and ends with all pieces.
bool is_any_of(const hcomm::Schedule& s, unsigned collectives);
bool starts_with_piece(const hcomm::Schedule& s, int rank, int piece);
bool ends_with_piece(const hcomm::Schedule& s, int rank, int piece);

// Each does all collectives. Between them they use every primitive.
// Every piece goes straight to its owner, and results fan out from there, in stages.
void write_owners(hcomm::Schedule& s);
// Everything passes through the last rank in bundles, and an AlltoAll's pieces are numbered afresh there.
void write_hub(hcomm::Schedule& s);

// The first `count` numbers.
std::vector<int> up_to(int count);

// Runs `body` on a new job, and gives the log's lines about its choices.
std::string choices_in(int ranks, const std::function<void(const Rank&)>& body);

// Every collective, even and uneven, against the reference.
void try_every_kind(const Rank& self, size_t count, hcclDataType_t type, hcclRedOp_t op = hcclSum);

// On every rank.
testing::AssertionResult init_fails_with(int ranks, hcclResult_t expected, std::initializer_list<std::string> words);

}  // namespace test
