#include "api/guard.h"
#include "base/sized.h"
#include "comm/communicator_table.h"
#include "comm/profiler.h"
#include "profile/metrics.h"

using namespace hccl;
using namespace hccl::api;

namespace {

std::shared_ptr<comm::Profiler> find_profiler(hcclProf_t prof) {
  return HandleMap<comm::Profiler>::find(prof, "profiler");
}

engine::Counts counts_of(comm::Session& session, int peer) {
  session.catch_up_with_device();
  const profile::CommStats& comm_stats = session.comm_stats();
  const int ranks = comm_stats.identity().ranks;
  if (peer < HCCL_ALL_PEERS || peer >= ranks) {
    reject("peer {} is not a rank; use 0 to {}, or HCCL_ALL_PEERS", peer, ranks - 1);
  }
  profile::CommStats::Snapshot snapshot = comm_stats.read();
  return peer == HCCL_ALL_PEERS ? snapshot.total : snapshot.links[peer].counts;
}

}  // namespace

hcclResult_t hcclCommGetCounters(hcclComm_t comm, int peer, hcclCounters_t* counters) {
  return guarded(__func__, comm, [&] {
    sized(counters, "counters", "start from HCCL_COUNTERS_INITIALIZER");
    const engine::Counts counts =
        comm::CommunicatorTable::with_session(comm, [&](comm::Session& session) { return counts_of(session, peer); });
    *counters = {counters->size,        counts.calls,   counts.packed_calls, counts.bytes,   counts.bytes_sent,
                 counts.bytes_received, counts.busy_ns, counts.waiting_ns,   counts.retries, counts.errors};
  });
}

hcclResult_t hcclGetMetricsText(hcclComm_t comm, const char** text) {
  return guarded(__func__, comm, [&] {
    thread_local std::string kept;
    *required(text, "text") = nullptr;
    profile::Metrics metrics;
    const auto add = [&](comm::Session& session) {
      session.catch_up_with_device();
      metrics.add(session.comm_stats());
    };
    if (comm) {
      comm::CommunicatorTable::with_session(comm, add);
    } else {
      comm::CommunicatorTable::for_each_session(add);
    }
    kept = metrics.text();
    *text = kept.c_str();
  });
}

hcclResult_t hcclProfCreate(hcclProf_t* prof, hcclComm_t comm, const char* path) {
  return guarded(__func__, comm, [&] {
    *required(prof, "prof") = nullptr;
    *prof = static_cast<hcclProf_t>(
        HandleMap<comm::Profiler>::create(comm::CommunicatorTable::session_of(comm), required(path, "path")));
  });
}

hcclResult_t hcclProfStart(hcclProf_t prof) {
  return guarded(__func__, nullptr, [&] { find_profiler(prof)->start(); });
}

hcclResult_t hcclProfStop(hcclProf_t prof) {
  return guarded(__func__, nullptr, [&] { find_profiler(prof)->stop(); });
}

hcclResult_t hcclProfDestroy(hcclProf_t prof) {
  return guarded(__func__, nullptr, [&] {
    if (prof) HandleMap<comm::Profiler>::take(prof, "profiler")->close();
  });
}

hcclResult_t hcclProfMarkStep(hcclComm_t comm) {
  return guarded(__func__, comm, [&] {
    comm::CommunicatorTable::with_session(comm, [](comm::Session& session) {
      session.comm_state().trace_ring().add_mark(engine::TraceRing::Mark::Kind::kStep);
    });
  });
}
