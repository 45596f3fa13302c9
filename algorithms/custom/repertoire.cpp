#include "algorithms/custom/repertoire.h"

namespace hccl {

Repertoire::Repertoire(const CustomAlgorithms& registered, const Machine& machine, int own_rank)
    : algorithms_(hccl::algorithms().begin(), hccl::algorithms().end()) {
  if (registered.empty()) return;
  const Atlas atlas(machine);
  for (const auto& custom : registered) {
    algorithms_.push_back(&transcripts_.emplace_back(custom, atlas, own_rank).algorithm());
  }
}

void Repertoire::prove() const {
  for (const Transcript& transcript : transcripts_) transcript.prove();
}

std::span<const Algorithm* const> algorithms(const Machine& machine) {
  return machine.repertoire ? machine.repertoire->algorithms() : algorithms();
}

Machine with_repertoire(Machine machine, const CustomAlgorithms& registered, int own_rank) {
  machine.repertoire = std::make_shared<const Repertoire>(registered, machine, own_rank);
  return machine;
}

Machine with_proved_repertoire(Machine machine, const CustomAlgorithms& registered) {
  machine = with_repertoire(std::move(machine), registered, 0);
  machine.repertoire->prove();
  return machine;
}

std::vector<std::string> describe_declined(const Machine& machine, Collective collective) {
  std::vector<std::string> lines;
  for (const Transcript& transcript : machine.repertoire->transcripts()) {
    const auto found = transcript.declined().find(info(collective).pattern);
    if (found == transcript.declined().end()) continue;
    lines.push_back(fmt::format("{} declines {} on {} ranks: {}", transcript.algorithm().name, info(collective).name,
                                machine.ranks, found->second));
  }
  return lines;
}

}  // namespace hccl
