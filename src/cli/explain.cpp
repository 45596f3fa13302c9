#include <fmt/format.h>

#include <map>

#include "algorithms/tuner.h"
#include "base/settings.h"
#include "base/text.h"
#include "command.h"
#include "topology/cpu_budget.h"
#include "topology/link_limits.h"

namespace hccl::cli {
namespace {

struct ExplainOptions {
  std::string collective;
  std::string bytes;
  std::string type = "float32";
  std::string op = "sum";
  int ranks = 2;
  double cpus = 0;  // 0: those that this process may use
};

template <class Enum>
Enum named(std::string_view name, const std::vector<std::string_view>& names, const char* what) {
  const auto found = std::ranges::find(names, lower_case(name));
  if (found == names.end()) {
    reject("\"{}\" is no {}; use one of {}", name, what, fmt::format("{}", fmt::join(names, ", ")));
  }
  return static_cast<Enum>(found - names.begin());
}

DataType type_named(const std::string& name) {
  std::vector<std::string_view> names;
  for (const TypeInfo& type : kTypes) names.push_back(type.name);
  // The *_perf programs' spellings.
  const std::map<std::string_view, std::string_view> aliases{{"half", "float16"},
                                                             {"float", "float32"},
                                                             {"double", "float64"},
                                                             {"f8e4m3", "float8e4m3"},
                                                             {"f8e5m2", "float8e5m2"}};
  return named<DataType>(aliases.contains(name) ? aliases.at(name) : name, names, "type");
}

Workload read_workload(const ExplainOptions& options) {
  const std::optional<Collective> collective = collective_named(options.collective);
  if (!collective || is_point_to_point(*collective)) {
    std::string names;
    for (const CollectiveInfo& known :
         std::span(kCollectives).first(static_cast<size_t>(Collective::kWindowRegister))) {
      names += fmt::format("{}{}", names.empty() ? "" : ", ", lower_case(known.name));
    }
    reject("\"{}\" is no collective; use one of {}", options.collective, names);
  }
  if (only_synchronises(*collective)) return {*collective, DataType::kUint8, 1};
  if (options.bytes.empty()) reject("give the size of the call, as in: hccl explain {} 4M", options.collective);
  const std::optional<size_t> bytes = parse_size(options.bytes);
  if (bytes.value_or(0) == 0) {
    reject("\"{}\" is no size; write a positive number of bytes, with K, M or G for powers of 1024", options.bytes);
  }
  const DataType type = type_named(options.type);
  const size_t pieces = is_cut_freely(*collective) ? 1 : static_cast<size_t>(options.ranks);
  return {*collective, type, std::max<size_t>(1, *bytes / info(type).size / pieces)};
}

void explain(const ExplainOptions& options) {
  const Settings settings = apply_settings();
  if (settings.unreadable) throw Error(*settings.unreadable);
  const Workload workload = read_workload(options);
  const auto op = named<ReduceOp>(options.op == "mulsum" ? "premulsum" : options.op, {kOpNames.begin(), kOpNames.end()},
                                  "operator");
  if (is_bitwise(op) && info(workload.type).is_float) {
    reject("bitwise {} needs an integer type; give one with -d", name_of(op));
  }

  const std::vector<CpuBudget> budgets(static_cast<size_t>(options.ranks), {thread_affinity(), cgroup_cpu_quota()});
  const auto graph = std::make_shared<const Graph>(Graph::one_host(options.ranks));
  const Machine machine{options.ranks, options.cpus > 0 ? options.ranks / options.cpus : ranks_per_cpu(budgets),
                        link_limits(*graph, settings).message_bytes, graph};
  const Tuner tuner(machine, Selection(settings.algorithms), settings.strict_order);
  const std::vector<Candidate> candidates = tuner.candidates(workload, op);

  fmt::print("{} with count {} of {}, on {} ranks ({:.4g} for each CPU)\n\n", info(workload.collective).name,
             workload.count, info(workload.type).name, machine.ranks, machine.ranks_per_cpu);
  fmt::print("{:<12}{:<10}{:>14}\n", "algorithm", "family", "predicted us");
  for (const Candidate& candidate : candidates) {
    const std::string remark = &candidate == &candidates.front() ? "  chosen"
                               : candidate.excluded_by.empty()   ? ""
                                                               : fmt::format("  excluded by {}", candidate.excluded_by);
    fmt::print("{:<12}{:<10}{:>14.2f}{}\n", candidate.algorithm->name, candidate.algorithm->family,
               candidate.microseconds, remark);
  }
  if (const size_t tuned = tuned_count(workload.count); tuned != workload.count) {
    fmt::print("\nCosts are for count {}, which stands for this size class.\n", tuned);
  }
}

Command::Action set_up(CLI::App& app) {
  const auto call = std::make_shared<ExplainOptions>();
  app.add_option("collective", call->collective, "allreduce, allgather, broadcast, ...")->required();
  app.add_option("bytes,-b,--bytes", call->bytes, "Size of the call's largest buffer, such as 4M");
  app.add_option("-n,--ranks", call->ranks, "Number of ranks")->check(CLI::Range(1, 1024))->capture_default_str();
  app.add_option("-d,--datatype", call->type, "Element type")->capture_default_str();
  app.add_option("-o,--op", call->op, "Operator")->capture_default_str();
  app.add_option("--cpus", call->cpus, "CPUs that the ranks share [those of this process]")->check(CLI::PositiveNumber);
  return [call] {
    explain(*call);
    return 0;
  };
}

const Command kExplain("explain", "Show the algorithms for a call, their predicted costs and the choice", set_up);

}  // namespace
}  // namespace hccl::cli
