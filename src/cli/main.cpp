#include <CLI/CLI.hpp>

#include "base/error.h"
#include "explain.h"
#include "run.h"

namespace {

int run_command(int argc, char** argv) {
  CLI::App app("Starts and inspects hccl jobs.", "hccl");
  app.set_version_flag("--version", "hccl " HCCL_RELEASE);
  app.require_subcommand(1);

  hccl::cli::RunOptions job;
  std::string binding = "auto";
  CLI::App* run =
      app.add_subcommand("run", "Start the ranks of a job on this host: hccl run -n N -- PROGRAM ARGUMENTS...");
  run->add_option("-n,--ranks", job.ranks, "Number of ranks")->required()->check(CLI::Range(1, 4096));
  run->add_option("--bind", binding, "auto: share the CPUs out, if there is one for each rank")
      ->check(CLI::IsMember({"auto", "none"}));
  run->add_option("command", job.command, "The program and its arguments")->required();
  run->positionals_at_end();

  hccl::cli::ExplainOptions call;
  CLI::App* explain =
      app.add_subcommand("explain", "Show the algorithms for a call, their predicted costs and the choice");
  explain->add_option("collective", call.collective, "allreduce, allgather, broadcast, ...")->required();
  explain->add_option("bytes,-b,--bytes", call.bytes, "Size of the call's largest buffer, such as 4M");
  explain->add_option("-n,--ranks", call.ranks, "Number of ranks")->check(CLI::Range(1, 1024))->capture_default_str();
  explain->add_option("-d,--datatype", call.type, "Element type")->capture_default_str();
  explain->add_option("-o,--op", call.op, "Operator")->capture_default_str();
  explain->add_option("--cpus", call.cpus, "CPUs that the ranks share [those of this process]")
      ->check(CLI::PositiveNumber);

  CLI11_PARSE(app, argc, argv);
  if (*explain) {
    hccl::cli::explain(call);
    return 0;
  }
  job.binds = binding == "auto";
  return hccl::cli::run_job(job);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_command(argc, argv);
  } catch (...) {
    (void)std::fprintf(stderr, "hccl: %s\n", hccl::current_error().what());
    return 1;
  }
}
