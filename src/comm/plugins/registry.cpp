#include "comm/plugins/registry.h"

#include <pthread.h>

#include "base/mutex.h"
#include "base/text.h"
#include "comm/plugins/plugin.h"
#include "comm/plugins/translation.h"

namespace hccl::comm {
namespace {

// No user callback runs under the mutex. The registry is never destroyed, so that none runs at exit either.
struct AlgorithmRegistry {
  static AlgorithmRegistry& instance() {
    static auto* const registry = [] {
      auto* const made = new AlgorithmRegistry;
      const auto unlock = []() RELEASE(instance().mutex) { instance().mutex.unlock(); };
      pthread_atfork([]() ACQUIRE(instance().mutex) { instance().mutex.lock(); }, unlock, unlock);
      return made;
    }();
    return *registry;
  }

  algo::CustomAlgorithms snapshot() {
    const LockGuard lock(mutex);
    return all;
  }

  Mutex mutex;
  algo::CustomAlgorithms all GUARDED_BY(mutex);
};

}  // namespace

void register_algorithm(const hcommAlgorithm_t& algorithm, const hcommApi_t& api) {
  auto& registry = AlgorithmRegistry::instance();
  const LockGuard lock(registry.mutex);
  insert_algorithm(registry.all, algorithm, api);
}

void unregister_algorithm(std::string_view name) {
  auto& registry = AlgorithmRegistry::instance();
  std::shared_ptr<const algo::CustomAlgorithm> removed;  // outlives the lock
  const LockGuard lock(registry.mutex);
  const auto found = std::ranges::find(registry.all, name, &algo::CustomAlgorithm::name);
  if (found == registry.all.end()) reject("the program has registered no algorithm named \"{:.64}\"", name);
  removed = std::move(*found);
  registry.all.erase(found);
}

algo::CustomAlgorithms custom_algorithms_for(const Settings& settings) {
  algo::CustomAlgorithms all = AlgorithmRegistry::instance().snapshot();
  for (const std::string_view path : hccl::split(settings.plugins, ',')) {
    if (!path.empty()) add_plugin_algorithms(all, std::string(path));
  }
  return all;
}

}  // namespace hccl::comm
