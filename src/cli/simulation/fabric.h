#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace hccl::simulation {

// Links on which transfers share the bandwidth fairly, and a clock in nanoseconds. A module of its own implements
// this on SimGrid, so that nothing else depends on that.
class Fabric {
 public:
  struct Route {
    int from;
    int to;
    std::vector<uint32_t> links;
  };

  struct Layout {
    int ranks = 0;
    std::vector<double> bytes_per_ns{};  // of each link
    std::vector<Route> routes{};
    double resolution_ns = 0;  // transfers that end this close together end at once
  };

  virtual ~Fabric() = default;

  virtual double now() const = 0;
  virtual void at(double time, std::function<void()> event) = 0;
  // A route has at least one link, and carries one transfer at a time.
  virtual void start_transfer(uint32_t route, uint64_t bytes) = 0;
  // Until nothing is left to happen.
  virtual void run(std::function<void(uint32_t route)> transfer_ended) = 0;
};

// The module's entry. SimGrid allows one call in a process, and the result lives as long as that.
using MakeFabric = Fabric*(const Fabric::Layout& layout);
constexpr const char* kMakeFabric = "hccl_make_fabric_1";

}  // namespace hccl::simulation
