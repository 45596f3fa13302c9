#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

namespace hccl {

// One more in a forked child than in its parent.
inline std::atomic<unsigned> fork_generation{0};

// This process's one T. A forked child gets a new one, since the parent's may be locked by a thread that the child
// lacks. It is never destroyed, so library threads may outlive main().
template <class T>
T& process_local() {
  struct Instance {
    unsigned generation = fork_generation.load(std::memory_order_relaxed);
    Instance* inherited = nullptr;  // kept reachable for leak checkers
    T value;
  };
  static std::atomic<Instance*> current{nullptr};

  Instance* seen = current.load(std::memory_order_acquire);
  if (seen && seen->generation == fork_generation.load(std::memory_order_relaxed)) [[likely]] {
    return seen->value;
  }
  auto fresh = std::make_unique<Instance>();
  fresh->inherited = seen;
  return current.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->value : seen->value;
}

// Starts a thread with every signal blocked, so that the application's handlers run on its own threads.
std::thread start_thread(const char* name, std::function<void()> body);

uint64_t random_word();

// Tells processes apart where ids cannot, as across PID namespaces.
uint64_t process_token();

std::string host_name();

}  // namespace hccl
