#include "control/launcher.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace hccl {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
  const char* size_on_host;         // if it tells
  std::array<const char*, 4> name;  // together these tell its job from the others on the host
};

// Innermost first: torchrun and mpirun are often started by srun.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"HCCL_RANK", "HCCL_WORLD_SIZE", nullptr, {"HCCL_JOB_ID"}},
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"}},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", {"PMI_JOBID", "PMI_KVSNAME", "SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", nullptr, {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
});

std::string_view variable(const char* name) {
  const char* value = name ? std::getenv(name) : nullptr;
  return value ? value : "";
}

int number(const char* name, int least, int most) {
  if (variable(name).empty()) reject("the launcher has set a rank, but not {}; set both", name);
  const std::optional<int64_t> value = parse_integer(variable(name));
  if (!value || *value < least || *value > most) {
    reject("{}={} cannot be used: it must be from {} to {}", name, variable(name), least, most);
  }
  return static_cast<int>(*value);
}

// Hydra, the mpirun of MPICH and Intel MPI, names no job. But one proxy holds the other end of each rank's PMI socket.
std::string hydra_proxy() {
  ucred proxy{};
  socklen_t length = sizeof proxy;
  const std::optional<int64_t> socket = parse_integer(variable("PMI_FD"));
  if (!socket || getsockopt(static_cast<int>(*socket), SOL_SOCKET, SO_PEERCRED, &proxy, &length) != 0) return "";
  return std::to_string(proxy.pid);
}

std::string job_name(const Launcher& launcher) {
  std::string name = std::string_view(launcher.rank) == "PMI_RANK" ? hydra_proxy() : "";
  for (const char* part : launcher.name) {
    if (!variable(part).empty()) name += fmt::format(" {}={}", part, variable(part));
  }
  if (name.empty()) {
    reject("{} is set, but nothing names the job; set {} or HCCL_COMM_ID", launcher.rank, launcher.name.front());
  }
  return name;
}

// Each of several processes would otherwise quietly make a job of its own, and sum only its own values.
void check_is_alone(bool is_told_so) {
  const auto is_above_one = [](const char* name) { return parse_integer(variable(name)).value_or(0) > 1; };
  for (const char* name :
       {"HCCL_WORLD_SIZE", "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MPI_LOCALNRANKS", "PMIX_RANK"}) {
    if (std::string_view(name) == "PMIX_RANK" ? variable(name).empty() || is_told_so : !is_above_one(name)) continue;
    if (!is_told_so) {
      reject(
          "{}={} suggests a launcher, but none gave a rank and a size; set HCCL_RANK, HCCL_WORLD_SIZE and HCCL_JOB_ID",
          name, variable(name));
    }
    return log(LogLevel::kWarn, "making a job of one rank, as the innermost launcher says, although {}={}", name,
               variable(name));
  }
}

}  // namespace

LaunchedRank find_launched_rank(const Settings& settings) {
  for (const Launcher& launcher : kLaunchers) {
    // A Slurm batch script has a SLURM_PROCID, but is no job step.
    const bool is_batch_script = &launcher == &kLaunchers.back() && variable("SLURM_STEP_ID").empty();
    if (variable(launcher.rank).empty() || is_batch_script) continue;
    const bool counts_tasks_of_job = &launcher == &kLaunchers.back() && variable(launcher.size).empty();
    const int ranks = number(counts_tasks_of_job ? "SLURM_NTASKS" : launcher.size, 1, INT_MAX);
    const int rank = number(launcher.rank, 0, ranks - 1);
    if (!variable(launcher.size_on_host).empty() && number(launcher.size_on_host, 1, ranks) != ranks) {
      throw Error(hcclInvalidUsage,
                  "only {} of the job's {} ranks are on this host, and this release has no network transport",
                  variable(launcher.size_on_host), ranks);
    }
    if (ranks == 1) check_is_alone(true);
    if (!settings.root_address.empty() || ranks == 1) return {rank, ranks, Rendezvous::create(settings)};
    // A local socket named after the job takes no port, so it cannot collide with the launcher's own.
    const Address address = Address::local(fingerprint(fmt::format("{}{}", geteuid(), job_name(launcher))));
    return {rank, ranks, Rendezvous::agreed(address, settings)};
  }
  check_is_alone(false);
  return {0, 1, Rendezvous::create(settings)};
}

}  // namespace hccl
