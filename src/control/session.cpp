#include "control/session.h"

#include "base/process.h"
#include "topology/host.h"

namespace hccl {
namespace {

// Loading takes milliseconds, so ranks that are threads share one.
const Host& this_host() {
  struct Once {
    std::mutex mutex;
    std::optional<Host> host;
  };
  auto& once = process_local<Once>();
  const std::lock_guard lock(once.mutex);
  return once.host ? *once.host : once.host.emplace();
}

// Half of this rank's share of the cache: the input needs the other half.
size_t room_for_results(const Roster& roster, int rank) {
  const Host::Cache cache = this_host().last_level_cache(roster[rank].budget.cpus);
  return cache.bytes / static_cast<size_t>(std::max(1, roster.ranks_on(cache.cpus))) / 2;
}

}  // namespace

Session::Session(const Request& request, Roster roster, Fd endpoint)
    : settings_(request.settings),
      roster_(std::move(roster)),
      graph_(std::make_shared<const Graph>(Graph::one_host(roster_.size()))),
      limits_(link_limits(*graph_, settings_)),
      tuner_({roster_.size(), std::max(roster_.ranks_per_cpu(), request.least_ranks_per_cpu), limits_.message_bytes, graph_},
             Selection(settings_.algorithms), settings_.strict_order),
      device_(settings_.widest_kernels, room_for_results(roster_, request.rank)),
      transport_(request.rank, {roster_.size(), limits_.slot_bytes, limits_.pool_bytes}, settings_,
                 tuner_.machine().crowded(), doorbell_),
      switchboard_(request.rank, roster_, std::move(endpoint), transport_, doorbell_),
      health_(request.rank, roster_, settings_.exec_timeout, switchboard_, doorbell_),
      context_({request.rank, tuner_, device_, switchboard_, health_, doorbell_}) {
  this_host().place_near(transport_.memory(), roster_[request.rank].budget.cpus);
  switchboard_.start(health_);
}

// The ring proves that all ranks can share memory, and gives a failure a path to each of them.
void Session::connect_to_neighbours(const Patience& patience) {
  const int rank = context_.resources().rank;
  const int next = (rank + 1) % roster_.size();
  Doorbell* const doorbell = &doorbell_;
  while (next != rank && !switchboard_.reach(next, Lane::kCollective)) {
    if (const Error* failure = health_.failure()) throw Error(*failure);
    if (health_.has_left(next)) {
      throw Error(hcclRemoteError,
                  "cannot share memory with {}: it has exited, or has another host, network namespace or user, and "
                  "this release has no network transport",
                  roster_.describe(next));
    }
    if (Clock::now() >= patience.deadline) {
      throw Error(hcclRemoteError, "{} did not finish init in time; check that it runs, or raise HCCL_CONNECT_TIMEOUT",
                  roster_.describe(next));
    }
    Doorbell::sleep({&doorbell, 1}, patience.next_look() - Clock::now());
  }
}

std::shared_ptr<Session> Session::establish(Exchange& exchange, const Request& request) {
  std::shared_ptr<Session> session;  // outlives the catch, so that peers hear the reason before they see this rank go
  try {
    if (request.settings.unreadable) throw Error(*request.settings.unreadable);
    this_host();  // while other ranks are still on their way
    const uint64_t name = random_word();
    Fd endpoint = listen_at(Address::local(name), SOCK_SEQPACKET);
    Roster roster(exchange.all_gather(Member::describe_self(request.settings, name).encode()));
    session = std::make_shared<Session>(request, std::move(roster), std::move(endpoint));
    session->context_.owner = session;
    session->connect_to_neighbours(request.patience);
    exchange.all_gather("");
  } catch (...) {
    throw exchange.withdraw(current_error());
  }
  const Machine& machine = session->tuner_.machine();
  log(LogLevel::kInfo,
      "rank {} of {}: Init COMPLETE, transport shm, {:.4g} ranks for each CPU, messages of up to {} bytes",
      request.rank, machine.ranks, machine.ranks_per_cpu, machine.max_message_bytes);
  return session;
}

}  // namespace hccl
