// hcomm.h for C++, which has the details. Errors are thrown as hccl::Exception. A plug-in that uses only Schedule,
// Graph and describe() links to nothing.
//
// SPDX-License-Identifier: Apache-2.0
#ifndef HCCL_HCOMM_HPP_
#define HCCL_HCOMM_HPP_

#include <hccl/hcomm.h>

#include <hccl/error.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace hccl::inline cxx1::hcomm {

namespace detail {

inline void check(const hcommApi_t& api, hcclResult_t result) {
  if (result != hcclSuccess) throw Exception(result, api.getLastError());
}

inline int count(const std::vector<int>& list) { return static_cast<int>(list.size()); }

}  // namespace detail

// For programs. A plug-in is handed its table.
inline const hcommApi_t& api() {
  const hcommApi_t* table = nullptr;
  check(hcommGetApi(1, HCOMM_VERSION, &table));
  return *table;
}

struct Group {
  int id;
  std::string name;
  std::vector<int> ranks;
  std::vector<int> parts;
  int parent;
  hcommLevel_t level;
  hcommWiring_t wiring;
  hcommLinkKind_t link_kind;
  double uplink_latency_ns;
  double uplink_bytes_per_second;
};

struct Link {
  hcommLinkKind_t kind;
  int group;
  double latency_ns;
  double bytes_per_second;
};

class Graph {
 public:
  explicit Graph(hcclComm_t comm) : api_(&api()) {
    detail::check(*api_, api_->createGraph(&graph_, comm));
    owner_.reset(graph_, api_->destroyGraph);
  }
  // Borrows it.
  Graph(const hcommApi_t& table, hcommGraph_t graph) : api_(&table), graph_(graph) {}

  Group group(int id = HCOMM_TOP_GROUP) const {
    hcommGroup_t info{};
    info.size = sizeof info;
    detail::check(*api_, api_->getGroup(graph_, id, &info));
    return {id,
            info.name,
            {info.ranks, info.ranks + info.rankCount},
            {info.parts, info.parts + info.partCount},
            info.parent,
            info.level,
            info.wiring,
            info.linkKind,
            info.uplinkLatencyNs,
            info.uplinkBytesPerSecond};
  }

  Group group_around(int rank, hcommLevel_t level) const {
    int id = HCOMM_NO_GROUP;
    detail::check(*api_, api_->findGroup(graph_, rank, level, &id));
    return group(id);
  }

  Link link(int from, int to) const {
    hcommLink_t info{};
    info.size = sizeof info;
    detail::check(*api_, api_->getLink(graph_, from, to, &info));
    return {info.kind, info.group, info.latencyNs, info.bytesPerSecond};
  }

 private:
  const hcommApi_t* api_;
  hcommGraph_t graph_ = nullptr;
  std::shared_ptr<const hcommGraph> owner_;
};

struct Step {
  std::vector<int> from{};
  std::vector<int> pieces{};
  hcommBuffer_t read = hcommNoBuffer;
  hcommBuffer_t write = hcommNoBuffer;
  std::vector<int> to{};
};

// What an algorithm is given. It and its graph end when the algorithm returns.
class Schedule {
 public:
  using Pieces = const std::vector<int>&;

  Schedule(const hcommApi_t& table, hcommSchedule_t schedule, const hcommCall_t& call)
      : api_(table), schedule_(schedule), call_(call) {}

  hcommCollective_t collective() const { return call_.collective; }
  int rank() const { return call_.rank; }
  int ranks() const { return call_.ranks; }
  int root() const { return call_.root; }
  Graph graph() const { return {api_, call_.graph}; }

  void cut(int pieces) const { api_.cut(schedule_, pieces); }
  void send(int to, hcommBuffer_t read, Pieces pieces) const {
    api_.send(schedule_, to, read, pieces.data(), detail::count(pieces));
  }
  void receive(int from, hcommBuffer_t write, Pieces pieces) const {
    api_.receive(schedule_, from, write, pieces.data(), detail::count(pieces));
  }
  void reduce(int from, hcommBuffer_t read, hcommBuffer_t write, Pieces pieces) const {
    api_.reduce(schedule_, from, read, write, pieces.data(), detail::count(pieces));
  }
  void copy(hcommBuffer_t read, hcommBuffer_t write, Pieces pieces) const {
    api_.copy(schedule_, read, write, pieces.data(), detail::count(pieces));
  }
  void step(const Step& step) const {
    hcommStep_t plain{};
    plain.size = sizeof plain;
    plain.pieces = step.pieces.data();
    plain.from = step.from.data();
    plain.to = step.to.data();
    plain.pieceCount = detail::count(step.pieces);
    plain.fromCount = detail::count(step.from);
    plain.toCount = detail::count(step.to);
    plain.read = step.read;
    plain.write = step.write;
    api_.step(schedule_, &plain);
  }
  void synchronize() const { api_.synchronize(schedule_); }
  void decline(const std::string& reason) const { api_.decline(schedule_, reason.c_str()); }

 private:
  const hcommApi_t& api_;
  hcommSchedule_t schedule_;
  const hcommCall_t& call_;
};

namespace detail {

// An exception must not cross the C interface.
template <class Write>
void write_with(const Write& write, const hcommApi_t* api, hcommSchedule_t schedule, const hcommCall_t* call) noexcept {
  try {
    Schedule wrapped(*api, schedule, *call);
    write(wrapped);
  } catch (const std::exception& error) {
    api->fail(schedule, error.what());
  } catch (...) {
    api->fail(schedule, "it threw what is no std::exception");
  }
}

}  // namespace detail

// For a plug-in to give out. `kWrite` takes a Schedule&.
template <auto kWrite>
constexpr hcommAlgorithm_t describe(const char* name, unsigned collectives, unsigned flags = 0) {
  const auto write = [](const hcommApi_t* table, hcommSchedule_t schedule, const hcommCall_t* call, void* /*data*/) {
    detail::write_with(kWrite, table, schedule, call);
  };
  return {sizeof(hcommAlgorithm_t), name, collectives, flags, write, nullptr, nullptr};
}

// `write` takes a Schedule&, and is kept for as long as it is needed.
template <class Write>
void register_algorithm(const std::string& name, unsigned collectives, Write write, unsigned flags = 0) {
  auto kept = std::make_unique<Write>(std::move(write));
  const auto call_it = [](const hcommApi_t* table, hcommSchedule_t schedule, const hcommCall_t* call, void* data) {
    detail::write_with(*static_cast<const Write*>(data), table, schedule, call);
  };
  const auto release = [](void* data) { delete static_cast<Write*>(data); };
  const hcommAlgorithm_t algorithm{sizeof algorithm, name.c_str(), collectives, flags, call_it, release, kept.get()};
  check(api().registerAlgorithm(&algorithm));
  static_cast<void>(kept.release());  // the library's now
}

inline void unregister_algorithm(const std::string& name) { check(api().unregisterAlgorithm(name.c_str())); }

}  // namespace hccl::inline cxx1::hcomm

#endif
