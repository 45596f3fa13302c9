#include "control/roster.h"

#include <unistd.h>

#include "algorithms/selection.h"
#include "base/process.h"
#include "base/text.h"
#include "control/wire.h"

namespace hccl {
namespace {

constexpr size_t kLongestShown = 256;

Member::Shared shared_setting(std::string name, const std::string& shown, std::string_view meaning = {}) {
  return {std::move(name), shown.empty() ? "unset" : shown.substr(0, kLongestShown),
          fingerprint(meaning.empty() ? shown : meaning)};
}

std::string names_of(Protocols protocols) {
  return fmt::format("{}{}{}", protocols.ll ? ",ll" : "", protocols.ll128 ? ",ll128" : "",
                     protocols.simple ? ",simple" : "")
      .substr(1);
}

}  // namespace

Member Member::describe_self(const Settings& settings, uint64_t endpoint) {
  return {.job_id = random_secret(),
          .endpoint = endpoint,
          .process_id = getpid(),
          .host_name = hccl::host_name(),
          .host_id = settings.host_id.substr(0, kLongestShown),
          .budget = {thread_affinity(), cgroup_cpu_quota()},
          .shared = {shared_setting("HCCL_ALGO", settings.algorithms, Selection(settings.algorithms).canonical()),
                     shared_setting("HCCL_PROTO", names_of(settings.protocols)),
                     shared_setting("HCCL_DETERMINISTIC", settings.strict_order ? "strict" : "not strict"),
                     shared_setting("HCCL_BUFFSIZE", fmt::format("{} bytes", settings.pool_bytes)),
                     // A release fixes the schedules, the tuner's constants and the layout of shared memory.
                     shared_setting("the hccl release", HCCL_RELEASE)}};
}

std::string Member::encode() const {
  Writer writer;
  writer.put(job_id).put(endpoint).put(process_id).put(host_name).put(host_id).put(budget);
  for (const Shared& setting : shared) writer.put(setting.name).put(setting.shown).put(setting.digest);
  return writer.take();
}

Member Member::decode(std::string_view text) {
  Reader reader(text);
  Member member{reader.get<Secret>(),
                reader.get<uint64_t>(),
                reader.get<int32_t>(),
                std::string(reader.text()),
                std::string(reader.text()),
                reader.get<CpuBudget>(),
                {}};
  while (!reader.at_end()) {
    member.shared.push_back({std::string(reader.text()), std::string(reader.text()), reader.get<uint64_t>()});
  }
  return member;
}

Roster::Roster(const std::vector<std::string>& texts) {
  for (const std::string& text : texts) members_.push_back(Member::decode(text));
  const Member& first = members_.front();
  for (int rank = 1; rank < size(); ++rank) {
    const Member& member = (*this)[rank];
    if (member.host_id != first.host_id) {
      throw Error(hcclInvalidUsage,
                  "HCCL_HOSTID puts ranks 0 and {} on different hosts, and this release has no network transport",
                  rank);
    }
    for (size_t index = 0; index < std::min(first.shared.size(), member.shared.size()); ++index) {
      if (member.shared[index].digest == first.shared[index].digest) continue;
      throw Error(hcclInvalidUsage, "{} is {} on rank 0 but {} on rank {}; make it the same on all ranks",
                  first.shared[index].name, first.shared[index].shown, member.shared[index].shown, rank);
    }
  }
}

double Roster::ranks_per_cpu() const {
  std::vector<CpuBudget> budgets;
  for (const Member& member : members_) budgets.push_back(member.budget);
  return hccl::ranks_per_cpu(budgets);
}

int Roster::ranks_on(const CpuSet& cpus) const {
  return static_cast<int>(
      std::ranges::count_if(members_, [&](const Member& member) { return (member.budget.cpus & cpus).any(); }));
}

std::string Roster::describe(int rank) const {
  return fmt::format("rank {} (pid {} on {})", rank, (*this)[rank].process_id, (*this)[rank].host_name);
}

}  // namespace hccl
