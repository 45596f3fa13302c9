#pragma once

#include <deque>

#include "algorithms/custom/transcript.h"

namespace hccl {

// The algorithms of one job: the built-in ones, and the custom ones as they were taken down on its graph.
class Repertoire {
 public:
  Repertoire(const CustomAlgorithms& registered, const Machine& machine, int own_rank);

  std::span<const Algorithm* const> algorithms() const { return algorithms_; }
  const std::deque<Transcript>& transcripts() const { return transcripts_; }

  // See Transcript::prove().
  void prove() const;

 private:
  std::deque<Transcript> transcripts_;
  std::vector<const Algorithm*> algorithms_;
};

// `machine` with a repertoire, which is not proved yet.
Machine with_repertoire(Machine machine, const CustomAlgorithms& registered, int own_rank);

// The same for a study of a job that nobody runs. It is proved for root 0.
Machine with_proved_repertoire(Machine machine, const CustomAlgorithms& registered);

// As in "swing declines AllReduce on 3 ranks: it needs a power of two", for each algorithm that does.
std::vector<std::string> describe_declined(const Machine& machine, Collective collective);

}  // namespace hccl
