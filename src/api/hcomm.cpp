#include <hccl/hcomm.h>

#include "api/guard.h"
#include "base/sized.h"
#include "comm/communicator_table.h"
#include "comm/plugins/registry.h"
#include "comm/plugins/translation.h"

namespace hccl::api {
namespace {

extern const hcommApi_t kHcommVersion1;

// ---- Registering ----

const char* last_hcomm_error() { return last_error_text(); }

hcclResult_t add_algorithm(const hcommAlgorithm_t* algorithm) {
  return guarded("registerAlgorithm", nullptr,
                 [&] { comm::register_algorithm(sized(algorithm, "algorithm"), kHcommVersion1); });
}

hcclResult_t remove_algorithm(const char* name) {
  return guarded("unregisterAlgorithm", nullptr, [&] { comm::unregister_algorithm(required(name, "name")); });
}

// ---- The graph ----

static_assert(static_cast<int>(topology::Level::kCluster) == hcommLevelCluster &&
              static_cast<int>(topology::Wiring::kMesh) == hcommWiringMesh &&
              static_cast<int>(topology::Medium::kVerbs) == hcommLinkVerbs);

hcommLinkKind_t link_kind_of(topology::Medium medium, const algo::TopologyView& view) {
  return medium == topology::Medium::kShm && view.is_on_devices() ? hcommLinkPcie
                                                                  : static_cast<hcommLinkKind_t>(medium);
}

hcclResult_t create_graph(hcommGraph_t* graph, hcclComm_t comm) {
  return guarded("createGraph", comm, [&] {
    *required(graph, "graph") = nullptr;
    *graph = comm::handle_of(
        *new algo::TopologyView(comm::CommunicatorTable::session_of(comm)->comm_state().resources().tuner.job_info()));
  });
}

hcclResult_t destroy_graph(hcommGraph_t graph) {
  delete comm::topology_view_of(graph);
  return hcclSuccess;
}

hcclResult_t get_group(hcommGraph_t graph, int group, hcommGroup_t* info) {
  return guarded("getGroup", nullptr, [&] {
    const algo::TopologyView& view = *required(comm::topology_view_of(graph), "graph");
    const auto& [domain, parent, ranks, parts] = view.group(group);
    hcommGroup_t& answer = sized(info, "info");
    answer = {.size = answer.size,
              .name = domain->name.c_str(),
              .ranks = ranks.data(),
              .parts = parts.data(),
              .rankCount = static_cast<int>(ranks.size()),
              .partCount = static_cast<int>(parts.size()),
              .parent = parent,
              .level = static_cast<hcommLevel_t>(domain->level),
              .wiring = static_cast<hcommWiring_t>(domain->wiring),
              .linkKind = link_kind_of(domain->medium, view),
              .uplinkLatencyNs = domain->uplink.latency_ns,
              .uplinkBytesPerSecond = domain->uplink.bytes_per_ns * 1e9};
  });
}

hcclResult_t find_group(hcommGraph_t graph, int rank, hcommLevel_t level, int* group) {
  return guarded("findGroup", nullptr, [&] {
    if (static_cast<unsigned>(level) > hcommLevelCluster) {
      reject("level {} is not a hcommLevel_t", static_cast<int>(level));
    }
    *required(group, "group") =
        required(comm::topology_view_of(graph), "graph")->group_around(rank, static_cast<topology::Level>(level));
  });
}

hcclResult_t get_link(hcommGraph_t graph, int from, int to, hcommLink_t* info) {
  return guarded("getLink", nullptr, [&] {
    const algo::TopologyView& view = *required(comm::topology_view_of(graph), "graph");
    const auto [group, medium, cost] = view.path(from, to);
    hcommLink_t& answer = sized(info, "info");
    answer = {answer.size, link_kind_of(medium, view), group, cost.latency_ns, cost.bytes_per_ns * 1e9};
  });
}

// ---- Schedules ----

// The exception guard of the entries below. They return nothing, so the builder keeps the first error.
void with_builder(hcommSchedule_t schedule, const auto& body) noexcept {
  algo::ScheduleBuilder* const builder = comm::builder_of(schedule);
  try {
    if (builder) body(*builder);
  } catch (...) {
    builder->fail(current_error());
  }
}

algo::Buffer to_buffer(hcommBuffer_t buffer) {
  static_assert(static_cast<int>(algo::Buffer::kScratch) == hcommScratch);
  if (static_cast<unsigned>(buffer) > hcommScratch) {
    reject("names buffer {}, which is not a hcommBuffer_t", static_cast<int>(buffer));
  }
  return static_cast<algo::Buffer>(buffer);
}

std::span<const int> to_list(const int* numbers, int count, const char* what) {
  if (count < 0 || (count > 0 && !numbers)) reject("has {} {}{}", count, what, numbers ? "" : " at NULL");
  return {numbers, static_cast<size_t>(count)};
}

void add_step(hcommSchedule_t schedule, std::span<const int> from, hcommBuffer_t read, hcommBuffer_t write,
              std::span<const int> to, const int* pieces, int count) {
  with_builder(schedule, [&](algo::ScheduleBuilder& builder) {
    builder.add(from, to_list(pieces, count, "pieces"), to_buffer(read), to_buffer(write), to);
  });
}

void add_send(hcommSchedule_t schedule, int to, hcommBuffer_t read, const int* pieces, int count) {
  add_step(schedule, {}, read, hcommNoBuffer, {&to, 1}, pieces, count);
}

void add_receive(hcommSchedule_t schedule, int from, hcommBuffer_t write, const int* pieces, int count) {
  add_step(schedule, {&from, 1}, hcommNoBuffer, write, {}, pieces, count);
}

void add_reduce(hcommSchedule_t schedule, int from, hcommBuffer_t read, hcommBuffer_t write, const int* pieces,
                int count) {
  add_step(schedule, {&from, 1}, read, write, {}, pieces, count);
}

void add_copy(hcommSchedule_t schedule, hcommBuffer_t read, hcommBuffer_t write, const int* pieces, int count) {
  add_step(schedule, {}, read, write, {}, pieces, count);
}

void add_any_step(hcommSchedule_t schedule, const hcommStep_t* given) {
  with_builder(schedule, [&](algo::ScheduleBuilder& /*builder*/) {
    const hcommStep_t& step = sized(given, "step");
    if (step.reserved != 0) reject("step.reserved is {}; it must be 0", step.reserved);
    add_step(schedule, to_list(step.from, step.fromCount, "senders"), step.read, step.write,
             to_list(step.to, step.toCount, "receivers"), step.pieces, step.pieceCount);
  });
}

void cut_data(hcommSchedule_t schedule, int count) {
  with_builder(schedule, [&](algo::ScheduleBuilder& builder) { builder.cut(count); });
}

void end_stage(hcommSchedule_t schedule) {
  with_builder(schedule, [](algo::ScheduleBuilder& builder) { builder.end_stage(); });
}

std::string to_reason(const char* reason) { return reason ? fmt::format("{:.400}", reason) : "no reason was given"; }

void decline_job(hcommSchedule_t schedule, const char* reason) {
  with_builder(schedule, [&](algo::ScheduleBuilder& builder) { builder.decline(to_reason(reason)); });
}

void fail_schedule(hcommSchedule_t schedule, const char* reason) {
  with_builder(schedule,
               [&](algo::ScheduleBuilder& /*builder*/) { reject("could not be written: {}", to_reason(reason)); });
}

const hcommApi_t kHcommVersion1{.size = sizeof(hcommApi_t),
                                .version = 1,
                                .reserved = 0,
                                .getLastError = last_hcomm_error,
                                .registerAlgorithm = add_algorithm,
                                .unregisterAlgorithm = remove_algorithm,
                                .createGraph = create_graph,
                                .destroyGraph = destroy_graph,
                                .getGroup = get_group,
                                .findGroup = find_group,
                                .getLink = get_link,
                                .cut = cut_data,
                                .send = add_send,
                                .receive = add_receive,
                                .reduce = add_reduce,
                                .copy = add_copy,
                                .step = add_any_step,
                                .synchronize = end_stage,
                                .decline = decline_job,
                                .fail = fail_schedule};

}  // namespace
}  // namespace hccl::api

hcclResult_t hcommGetApi(int oldestVersion, int newestVersion, const hcommApi_t** api) {
  using namespace hccl;
  using namespace hccl::api;
  return guarded(__func__, nullptr, [&] {
    constexpr std::array<const hcommApi_t*, HCOMM_VERSION> kTables{&kHcommVersion1};
    *required(api, "api") = nullptr;
    *api = kTables.at(static_cast<size_t>(comm::agree_on_version("the caller", oldestVersion, newestVersion) - 1));
  });
}
