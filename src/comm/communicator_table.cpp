#include "comm/communicator_table.h"

#include "base/poll_until.h"
#include "engine/async/progress.h"

namespace hccl::comm {

hcclComm_t CommunicatorTable::add(std::unique_ptr<Communicator> communicator) {
  auto& table = process_local<CommunicatorTable>();
  for (size_t index = 0; index < kSlots; ++index) {
    Slot& slot = table.slots_[index];
    const LockGuard lock(slot.mutex);
    if (slot.state != 0) continue;
    slot.communicator = std::move(communicator);
    const uint64_t state = (next_serial() * kSlots + index) * 2;
    slot.state = state;
    return as_handle<hcclComm_t>(state);
  }
  throw Error(hcclSystemError, "a process can have {} communicators; destroy those that it no longer uses", kSlots);
}

void CommunicatorTable::for_each_session(const std::function<void(Session&)>& function) {
  for_each_comm([&](Communicator& /*communicator*/, const std::shared_ptr<Session>& session) { function(*session); });
}

void CommunicatorTable::for_each_comm(
    const std::function<void(Communicator&, const std::shared_ptr<Session>&)>& function) {
  for (Slot& slot : process_local<CommunicatorTable>().slots_) {
    const LockGuard lock(slot.mutex);
    if (const auto session = slot.state == 0 ? nullptr : slot.communicator->session_if_any()) {
      function(*slot.communicator, session);
    }
  }
}

void CommunicatorTable::throw_for_handle(hcclComm_t handle, uint64_t state) {
  if (!handle) reject("the communicator is NULL");
  if (is_well_formed(handle) && state == (number(handle) | kLocked)) {
    throw Error(hcclInvalidUsage,
                "another thread is inside a call on this communicator; use it from one thread at a time");
  }
  reject("{} is not a live communicator of this process: it was destroyed, made before a fork, or never made",
         static_cast<void*>(handle));
}

void CommunicatorTable::CommLock::destroy() {
  std::unique_ptr<Communicator> last_owner;
  Slot& slot = *std::exchange(slot_, nullptr);
  const LockGuard lock(slot.mutex);
  last_owner = std::move(slot.communicator);
  slot.state = 0;
}

bool CommunicatorTable::destroy_when_free(hcclComm_t handle, Time deadline) {
  return poll_until(deadline, std::chrono::milliseconds(1), [&] {
    try {
      CommLock(handle).destroy();
      return true;
    } catch (const Error& error) {
      return error.code() != hcclInvalidUsage;  // any other error means that the holder has destroyed it
    }
  });
}

void CommunicatorTable::close_notices(hcclComm_t handle) {
  if (const auto notices = with_comm(handle, [](const Communicator& communicator) { return communicator.notices(); })) {
    notices->close();
  }
}

void CommunicatorTable::abort(hcclComm_t handle) {
  const std::shared_ptr<control::NoticeDispatcher> notices = with_comm(handle, [](Communicator& communicator) {
    communicator.abort();
    return communicator.notices();
  });
  if (notices) notices->close();
  if (destroy_when_free(handle, Clock::now() + std::chrono::milliseconds(250))) return;
  // The call that holds the CommLock also waits for another communicator, which this thread may be about to abort. So
  // this thread must not wait for the lock.
  process_local<engine::ProgressEngine>().await_pass();
  start_thread("hccl-abort", [handle] { destroy_when_free(handle, Time::max()); }).detach();
}

}  // namespace hccl::comm
