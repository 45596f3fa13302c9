#pragma once

#include <memory>

#include "control/exchange.h"
#include "control/health.h"
#include "engine/context.h"
#include "platform/host/host_device.h"

namespace hccl {

// Everything that one rank of a working communicator owns. Member order is teardown order, reversed.
class Session {
 public:
  struct Request {
    int rank;
    Settings settings;
    Patience patience;
    double least_ranks_per_cpu = 0;  // a split communicator's ranks still share CPUs with the rest of the parent
    bool is_split = false;
  };

  // Succeeds on all ranks or on none.
  static std::shared_ptr<Session> establish(Exchange& exchange, const Request& request);

  Session(const Request& request, Roster roster, Doors doors);
  ~Session() { switchboard_.stop(); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Settings& settings() const { return settings_; }
  const Roster& roster() const { return roster_; }
  Address proven_address() const;
  Switchboard& switchboard() { return switchboard_; }
  Links& links() { return links_; }
  Context& context() { return context_; }
  Health& health() { return health_; }

 private:
  void connect_to_neighbour(const Patience& patience);

  Settings settings_;
  Roster roster_;
  Tuner tuner_;
  int next_rank_;
  HostDevice device_;
  Doorbell doorbell_;
  Links links_;
  Switchboard switchboard_;
  Health health_;
  Context context_;
};

}  // namespace hccl
