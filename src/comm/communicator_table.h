#pragma once

#include "base/handles.h"
#include "base/mutex.h"
#include "comm/communicator.h"

namespace hccl::comm {

// This process's communicators, by handle. Slots are never freed, so one compare-and-swap both validates a handle and
// locks its communicator, even while another thread aborts it.
//
// A slot has two independent locks:
//
//   lock          taken by                     if it is taken            allows
//   kLocked bit   CommLock                     throws hcclInvalidUsage   any use of the communicator
//   Slot::mutex   with_comm(), for_each_*(),   blocks                    what Communicator allows to other threads,
//                 add(), CommLock::destroy()                             even while a call holds the CommLock
//
// Either keeps the communicator alive, since CommLock::destroy() needs both. A collective's fast path takes only the
// first; queries, revoke and abort use the second. The lock order is CommLock, Slot::mutex, Communicator::mutex_.
//
//   Slot::state:  0 --add()--> handle <--CommLock--> handle | kLocked --CommLock::destroy()--> 0
class CommunicatorTable {
  struct alignas(kCacheLine) Slot {
    std::atomic<uint64_t> state{0};  // the handle, plus kLocked; 0 if free
    std::unique_ptr<Communicator> communicator GUARDED_BY(mutex);
    Mutex mutex;
  };

 public:
  // Exclusive use of a communicator. The constructor never waits: it throws if another thread has the lock.
  class CommLock {
   public:
    [[gnu::always_inline]] explicit CommLock(hcclComm_t handle) : handle_(number(handle)), slot_(&slot_of(handle)) {
      uint64_t seen = handle_;
      if (!is_well_formed(handle) ||
          !slot_->state.compare_exchange_strong(seen, handle_ | kLocked, std::memory_order_acquire)) [[unlikely]] {
        throw_for_handle(handle, seen);
      }
    }
    CommLock(CommLock&& other) noexcept : handle_(other.handle_), slot_(std::exchange(other.slot_, nullptr)) {}
    ~CommLock() {
      if (slot_) slot_->state.store(handle_, std::memory_order_release);
    }

    // The kLocked bit keeps the slot's pointer from changing, so these read it without the mutex.
    Communicator& operator*() const NO_THREAD_SAFETY_ANALYSIS { return *slot_->communicator; }
    Communicator* operator->() const NO_THREAD_SAFETY_ANALYSIS { return slot_->communicator.get(); }

    // Invalidates the handle, then destroys the communicator outside the slot's mutex.
    void destroy();

   private:
    uint64_t handle_;
    Slot* slot_;
  };

  static hcclComm_t add(std::unique_ptr<Communicator> communicator);

  // Calls `function` with the communicator, under the slot's mutex, whether or not a thread holds the CommLock.
  template <class Function>
  static auto with_comm(hcclComm_t handle, Function function) {
    Slot& slot = slot_of(handle);
    const LockGuard lock(slot.mutex);
    if (!is_well_formed(handle) || (slot.state & ~kLocked) != number(handle)) throw_for_handle(handle, 0);
    return function(*slot.communicator);
  }

  static std::shared_ptr<Session> session_of(hcclComm_t handle) {
    return with_comm(handle, [](const Communicator& communicator) { return communicator.shared_session(); });
  }
  // For short queries. A destroy waits for them, so unlike a caller of session_of() they never become the session's
  // last owner and have to tear it down.
  template <class Function>
  static auto with_session(hcclComm_t handle, Function function) {
    return with_comm(handle,
                     [&](const Communicator& communicator) { return function(*communicator.shared_session()); });
  }
  // These two visit the communicators that have finished init, each under its slot's mutex.
  static void for_each_session(const std::function<void(Session&)>& function);
  static void for_each_comm(const std::function<void(Communicator&, const std::shared_ptr<Session>&)>& function);
  // Waits until the communicator's notice callback has received all notices, and removes the callback.
  static void close_notices(hcclComm_t handle);

  // Stops the communicator's work, and destroys it once no other thread holds its CommLock. If that takes long, a
  // background thread does the destroying.
  static void abort(hcclComm_t handle);

 private:
  // From its high bits down, a handle has a serial number, a slot's index, and a zero bit that leaves space for
  // kLocked.
  static constexpr uint64_t kLocked = 1;
  static constexpr size_t kSlots = 1024;

  static uint64_t number(hcclComm_t handle) { return reinterpret_cast<uintptr_t>(handle); }
  static bool is_well_formed(hcclComm_t handle) { return handle != nullptr && (number(handle) & kLocked) == 0; }
  static Slot& slot_of(hcclComm_t handle) {
    return process_local<CommunicatorTable>().slots_[number(handle) / 2 % kSlots];
  }
  static bool destroy_when_free(hcclComm_t handle, Time deadline);
  [[noreturn]] static void throw_for_handle(hcclComm_t handle, uint64_t state);

  std::array<Slot, kSlots> slots_;
};

using CommLock = CommunicatorTable::CommLock;

}  // namespace hccl::comm
