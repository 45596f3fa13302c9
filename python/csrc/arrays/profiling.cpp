#include "arrays/profiling.h"

#include <utility>

#include "arrays/without_gil.h"

namespace hccl::python {

namespace py = pybind11;

py::dict read_counters(void* comm, std::optional<int> peer) {
  using namespace py::literals;
  if (peer && *peer < 0) throw py::value_error("peer must be a rank, or None for all");
  hcclCounters_t read = HCCL_COUNTERS_INITIALIZER;
  without_gil([&] { check(hcclCommGetCounters(static_cast<hcclComm_t>(comm), peer.value_or(HCCL_ALL_PEERS), &read)); });
  return py::dict("calls"_a = read.calls, "packed_calls"_a = read.packedCalls, "bytes"_a = read.bytes,
                  "bytes_sent"_a = read.bytesSent, "bytes_received"_a = read.bytesReceived, "busy_ns"_a = read.busyNs,
                  "waiting_ns"_a = read.waitingNs, "retries"_a = read.retries, "errors"_a = read.errors);
}

py::str metrics_text() {
  const char* text = nullptr;
  without_gil([&] { check(hcclGetMetricsText(nullptr, &text)); });
  return {text};
}

void mark_step(void* comm) {
  without_gil([&] { check(hcclProfMarkStep(static_cast<hcclComm_t>(comm))); });
}

Trace::Trace(void* comm, const std::string& path) {
  if (path.find('\0') != std::string::npos) throw py::value_error("path has a null byte");
  without_gil([&] { check(hcclProfCreate(&profiler_, static_cast<hcclComm_t>(comm), path.c_str())); });
}

Trace::~Trace() {  // NOLINT(bugprone-exception-escape): only if the thread has no Python state
  if (profiler_) without_gil([&] { hcclProfDestroy(profiler_); });
}

void Trace::start() const {
  without_gil([profiler = profiler_] { check(hcclProfStart(profiler)); });
}

void Trace::stop() const {
  without_gil([profiler = profiler_] { check(hcclProfStop(profiler)); });
}

void Trace::close() {
  hcclProf_t profiler = std::exchange(profiler_, nullptr);
  if (profiler) without_gil([&] { check(hcclProfDestroy(profiler)); });
}

}  // namespace hccl::python
