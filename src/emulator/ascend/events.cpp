// Ascend's entries for events. An event is the driver's, plus what CUDA lacks: a reset, and waits for a later record.

#include "emulator/ascend/events.h"

#include <deque>
#include <map>
#include <memory>

#include "base/mutex.h"
#include "emulator/ascend/call.h"
#include "emulator/ascend/gate.h"
#include "emulator/engine/threads.h"

namespace hccl::emulator::ascend {
namespace {

EventHandle as_event(aclrtEvent event) { return static_cast<EventHandle>(event); }

class Event {
 public:
  Event(EventHandle handle, int device, bool is_sync) : handle_(handle), device_(device), is_sync_(is_sync) {}
  Event(const Event&) = delete;

  // The records that streams wait for can no longer come.
  ~Event() {
    for (const AwaitedRecord& record : awaited_) record.gate->open();
    cuEventDestroy_v2(handle_);
  }

  int device() const { return device_; }

  void record(StreamHandle stream) {
    check(cuEventRecord(handle_, stream));
    is_set_ = true;
    if (awaited_.empty()) return;
    awaited_.front().gate->enqueue_open(stream);
    is_set_ = !awaited_.front().is_reset;
    awaited_.pop_front();
  }

  void enqueue_wait(StreamHandle stream) {
    if (is_set_) {
      check(cuStreamWaitEvent(stream, handle_, 0));
    } else if (is_sync_) {
      if (awaited_.empty() || awaited_.back().is_reset) awaited_.emplace_back();
      awaited_.back().gate->enqueue_wait(stream);
    }
  }

  // Behind a wait, a reset runs only after the record that ends that wait.
  void reset() {
    is_set_ = false;
    if (!awaited_.empty()) awaited_.back().is_reset = true;
  }

 private:
  struct AwaitedRecord {
    std::shared_ptr<Gate> gate = std::make_shared<Gate>();
    bool is_reset = false;
  };

  EventHandle handle_;
  int device_;
  bool is_sync_;
  bool is_set_ = false;                // recorded, and not reset since
  std::deque<AwaitedRecord> awaited_;  // the next one first; empty while the event is set
};

struct Events {
  Mutex lock;  // never held while waiting for a stream
  std::map<aclrtEvent, Event> by_handle GUARDED_BY(lock);
};

Events& events() { return immortal<Events>(); }

void create_event(aclrtEvent& event, uint32_t flags) {
  acl_require((flags & ~(ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE)) == 0, "unknown event flags");
  const int device = selected_device();
  EventHandle handle = nullptr;
  check(cuEventCreate(&handle, 0));
  const LockGuard held(events().lock);
  events().by_handle.try_emplace(handle, handle, device, (flags & ACL_EVENT_SYNC) != 0);
  event = handle;
}

template <class Action>
void with_event(aclrtEvent handle, aclrtStream stream, Action action) {
  check_stream(stream);
  const LockGuard held(events().lock);
  const auto found = events().by_handle.find(handle);
  acl_require(found != events().by_handle.end(), "no such event");
  action(found->second);
}

}  // namespace

void destroy_events_of(int device) {
  const LockGuard held(events().lock);
  std::erase_if(events().by_handle, [&](const auto& entry) { return entry.second.device() == device; });
}

extern "C" {

aclError aclrtCreateEvent(aclrtEvent* event) {
  return guarded([&] { create_event(output(event), ACL_EVENT_TIME_LINE); });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flags) {
  return guarded([&] { create_event(output(event), flags); });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return guarded([&] {
    const LockGuard held(events().lock);
    acl_require(events().by_handle.erase(event) != 0, "no such event");
  });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return guarded([&] { with_event(event, stream, [&](Event& found) { found.record(as_stream(stream)); }); });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return guarded([&] { with_event(event, stream, [](Event& found) { found.reset(); }); });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return guarded([&] { with_event(event, stream, [&](Event& found) { found.enqueue_wait(as_stream(stream)); }); });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return guarded([&] {
    const bool is_done = has_finished(cuEventQuery(as_event(event)));
    output(status) = is_done ? ACL_EVENT_RECORDED_STATUS_COMPLETE : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return guarded([&] { check(cuEventSynchronize(as_event(event))); });
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
  return guarded([&] { check(cuEventElapsedTime_v2(&output(milliseconds), as_event(start), as_event(end))); });
}

}  // extern "C"
}  // namespace hccl::emulator::ascend
