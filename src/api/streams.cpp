#include "api/guard.h"
#include "base/handles.h"
#include "engine/async/progress.h"

using namespace hccl;
using namespace hccl::api;

namespace {

engine::ProgressEngine& progress_engine() { return process_local<engine::ProgressEngine>(); }

// The null stream never has work left.
std::shared_ptr<engine::Stream> find_stream(hcclStream_t stream) {
  return stream ? HandleMap<engine::Stream>::find(stream, "stream") : std::make_shared<engine::Stream>();
}
std::shared_ptr<engine::Event> find_event(hcclEvent_t event) { return HandleMap<engine::Event>::find(event, "event"); }

}  // namespace

hcclResult_t hcclStreamCreate(hcclStream_t* stream) {
  return guarded(__func__, nullptr, [&] {
    required(stream, "stream");
    *stream = HandleMap<engine::Stream>::create();
  });
}

hcclResult_t hcclStreamDestroy(hcclStream_t stream) {
  return guarded(__func__, nullptr, [&] {
    if (!stream) return hcclSuccess;
    const std::shared_ptr<engine::Stream> last_owner = HandleMap<engine::Stream>::take(stream, "stream");
    try {
      return success_if(progress_engine().finish(*last_owner, engine::ProgressEngine::kNoTimeout));
    } catch (...) {
      return report_current_error("hcclStreamDestroy", nullptr, last_owner->has_shown_failure);
    }
  });
}

hcclResult_t hcclStreamSynchronize(hcclStream_t stream) {
  return guarded(__func__, nullptr, [&] { progress_engine().synchronize(*find_stream(stream)); });
}

hcclResult_t hcclStreamQuery(hcclStream_t stream) {
  return guarded(__func__, nullptr, [&] { return success_if(progress_engine().finish(*find_stream(stream), {})); });
}

hcclResult_t hcclStreamWait(hcclStream_t stream, double seconds) {
  return guarded(__func__, nullptr, [&] {
    const Duration timeout = to_duration(seconds);
    const std::shared_ptr<engine::Stream> found = find_stream(stream);
    try {
      return success_if(progress_engine().finish(*found, timeout));
    } catch (...) {
      found->has_shown_failure = true;
      return report_current_error("a queued call", nullptr, true);
    }
  });
}

hcclResult_t hcclStreamAddCallback(hcclStream_t stream, hcclStreamCallback_t callback, void* data) {
  return guarded(__func__, nullptr, [&] {
    required(reinterpret_cast<void*>(callback), "callback");
    if (!stream) return callback(data);
    progress_engine().submit({}, std::array{find_stream(stream)}, {}, [=] { callback(data); });
  });
}

hcclResult_t hcclStreamWaitEvent(hcclStream_t stream, hcclEvent_t event) {
  return guarded(__func__, nullptr, [&] {
    if (stream) {
      progress_engine().submit({}, std::array{find_stream(stream)}, *find_event(event));
    } else {
      progress_engine().synchronize(*find_event(event));
    }
  });
}

hcclResult_t hcclEventCreate(hcclEvent_t* event) {
  return guarded(__func__, nullptr, [&] {
    required(event, "event");
    *event = static_cast<hcclEvent_t>(HandleMap<engine::Event>::create());
  });
}

hcclResult_t hcclEventDestroy(hcclEvent_t event) {
  return guarded(__func__, nullptr, [&] {
    if (event) HandleMap<engine::Event>::take(event, "event");
  });
}

hcclResult_t hcclEventRecord(hcclEvent_t event, hcclStream_t stream) {
  return guarded(__func__, nullptr, [&] { progress_engine().record(*find_event(event), find_stream(stream)); });
}

hcclResult_t hcclEventSynchronize(hcclEvent_t event) {
  return guarded(__func__, nullptr, [&] { progress_engine().synchronize(*find_event(event)); });
}

hcclResult_t hcclEventQuery(hcclEvent_t event) {
  return guarded(__func__, nullptr, [&] { return success_if(progress_engine().finish(*find_event(event), {})); });
}
