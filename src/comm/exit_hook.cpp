#include "comm/exit_hook.h"

#include <atomic>
#include <cstdlib>
#include <future>

#include "base/process.h"
#include "comm/communicator_table.h"

namespace hccl::comm {
namespace {

constexpr Duration kMaxExitDelay = std::chrono::seconds(3);

struct ExitHooks {
  std::atomic<int> count{0};
};

std::atomic<bool> is_exiting_with_success{false};

void disconnect_all() {
  CommunicatorTable::for_each_session([](Session& session) {
    session.watchdog().leave(control::PeerExit::kExited);
    session.begin_drain();
  });
  CommunicatorTable::for_each_session([](Session& session) { session.control_thread().tcp_connector().await_drain(); });
}

// A library's destructor runs after the program's exit handlers and static destructors, which may still make calls.
//
// A signal handler may have called exit() while this thread held a lock of hccl's. So another thread does the work, and
// is waited for only so long.
[[gnu::destructor]] void run_exit_hook() {
  if (!is_exiting_with_success || process_local<ExitHooks>().count == 0) return;
  try {
    const auto task = std::make_shared<std::packaged_task<void()>>(disconnect_all);
    const std::future<void> end = task->get_future();
    std::thread thread = start_thread("hccl-exit", [task] { (*task)(); });
    const Time deadline = Clock::now() + kMaxExitDelay;
    bool has_ended = false;
    while (!has_ended && Clock::now() < deadline) {
      has_ended = end.wait_for(sleep_time_until(deadline)) == std::future_status::ready;
    }
    if (has_ended) {
      thread.join();
    } else {
      thread.detach();
    }
  } catch (...) {
    // The peers then count this rank as failed.
  }
}

}  // namespace

ExitHook::ExitHook() {
  [[maybe_unused]] static const int registered =
      on_exit([](int status, void* /*data*/) { is_exiting_with_success = status == 0; }, nullptr);
  ++process_local<ExitHooks>().count;
}

ExitHook::~ExitHook() { --process_local<ExitHooks>().count; }

}  // namespace hccl::comm
