#include "topology/rank_table.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "topology/table_field.h"

namespace hccl::topology {
namespace {

constexpr int kMaxRanksInTable = 1 << 20;

// Empty if the field is missing, or is a placeholder.
std::string address_in(const TableField& map, std::string_view key) {
  const std::optional<TableField> field = map.find(key);
  std::string text = field ? field->text() : "";
  if (text == "reserve") text.clear();
  if (!text.empty() && !is_ip_address(text)) field->reject("it must be an IPv4 or IPv6 address");
  return text;
}

std::string name_in(const TableField& field) {
  std::string text = field.text();
  if (text.empty()) field.reject("it must not be empty");
  return text;
}

void check_count(const TableField& map, std::string_view key, size_t found, std::string_view where) {
  const std::optional<TableField> count = map.find(key);
  if (count && static_cast<size_t>(count->integer(INT32_MAX)) != found) count->reject("{} has {}", where, found);
}

void check_net_address(const TableField& entry) {
  const TableField type = entry["addr_type"];
  const TableField address = entry["addr"];
  const std::string kind = type.text();
  const std::string text = address.text();
  if (kind != "eid" && kind != "ipv4" && kind != "ipv6") type.reject("it must be EID, IPV4 or IPV6");
  const bool is_good = kind == "eid"
                           ? !text.empty() && text.find_first_not_of("0123456789abcdefx:") == std::string::npos
                           : is_ip_address(text, kind == "ipv4" ? AF_INET : AF_INET6);
  if (!is_good) address.reject("its addr_type is {}", kind);
}

class TableReader {
 public:
  explicit TableReader(RankTable& table) : table_(table) {}

  // Reads the unversioned format.
  void read_groups(const TableField& top) {
    const TableField groups = top["group_list"];
    check_count(top, "group_count", groups.size(), "group_list");
    size_t ranks = 0;
    groups.for_each([&](const TableField& group) { ranks += count_in(group["instance_list"], "devices"); });
    expect_ranks(groups, ranks);
    int next_rank = 0;
    groups.for_each([&](const TableField& group) { read_group(group, next_rank); });
  }

  // Reads versions 1.0 and 1.2.
  void read_servers(const TableField& top) {
    if (!top.find("server_list") && top.find("server_group_list")) {
      top["server_group_list"].reject(
          "that makes it a serving system's global table; a communicator's has server_list");
    }
    const TableField servers = top["server_list"];
    check_count(top, "server_count", servers.size(), "server_list");
    expect_ranks(servers, count_in(servers, "device"));
    servers.for_each([&](const TableField& server) {
      const TableField id = server["server_id"];
      if (numbers_.contains(name_in(id))) id.reject("an earlier server has that id");
      const size_t number = add_server(id.text());
      for (const std::string_view key : {"container_ip", "pod_ip", "host_ip", "server_ip", "host_nic_ip"}) {
        add_address(number, address_in(server, key));
      }
      server["device"].for_each(
          [&](const TableField& device) { add_device(rank_in(device["rank_id"]), number, device); });
    });
    if (const auto pods = top.find("super_pod_list")) {
      pods->for_each([&](const TableField& pod) { read_super_pod(pod); });
    }
  }

  // Reads version 2.0, whose two lowest layers of network stand for the server and the super pod.
  void read_ranks(const TableField& top) {
    table_.names_machines = false;
    const TableField ranks = top["rank_list"];
    check_count(top, "rank_count", ranks.size(), "rank_list");
    expect_ranks(ranks, ranks.size());
    ranks.for_each([&](const TableField& rank) {
      const std::array<std::string, 4> instances = instances_of(rank);
      const size_t servers = table_.servers.size();
      const size_t number = add_server(instances[0].empty() ? "0" : instances[0]);
      std::string& pod = table_.servers[number].super_pod;
      if (number == servers) pod = instances[1];
      if (pod != instances[1]) {
        rank["rank_id"].reject(R"(its net_instance_id of layer 1 is "{}", and that of others in its layer 0 is "{}")",
                               instances[1], pod);
      }
      const int id = rank_in(rank["rank_id"]);
      table_.ranks[static_cast<size_t>(id)] = {number, rank["device_id"].integer(INT32_MAX)};
    });
  }

 private:
  static size_t count_in(const TableField& list, std::string_view key) {
    size_t count = 0;
    list.for_each([&](const TableField& item) { count += item[key].size(); });
    return count;
  }

  static std::array<std::string, 4> instances_of(const TableField& rank) {
    std::array<std::string, 4> instances;
    const std::optional<TableField> levels = rank.find("level_list");
    if (!levels) return instances;
    levels->for_each([&](const TableField& level) {
      instances.at(static_cast<size_t>(level["net_layer"].integer(3))) = name_in(level["net_instance_id"]);
      if (const auto addresses = level.find("rank_addr_list")) addresses->for_each(check_net_address);
    });
    return instances;
  }

  void expect_ranks(const TableField& list, size_t ranks) {
    if (ranks == 0 || ranks > kMaxRanksInTable) list.reject("it has {} ranks; use 1 to {}", ranks, kMaxRanksInTable);
    table_.ranks.resize(ranks);
    is_taken_.resize(ranks);
  }

  // With as many ranks as numbers, one that is missing shows as one that is too high or comes twice.
  int take_rank(size_t rank, const TableField& field) {
    if (rank >= is_taken_.size()) {
      field.reject("the table has {} ranks, so one of 0 to {} is missing", is_taken_.size(), is_taken_.size() - 1);
    }
    if (is_taken_[rank]) field.reject("rank {} comes twice", rank);
    is_taken_[rank] = true;
    return static_cast<int>(rank);
  }
  int rank_in(const TableField& field) { return take_rank(static_cast<size_t>(field.integer(INT32_MAX)), field); }

  size_t add_server(const std::string& id) {
    const auto [entry, is_new] = numbers_.try_emplace(id, table_.servers.size());
    if (is_new) table_.servers.push_back({id});
    if (is_new && is_ip_address(id)) add_address(entry->second, id);
    return entry->second;
  }

  void add_address(size_t server, const std::string& address) {
    std::vector<std::string>& all = table_.servers[server].addresses;
    if (!address.empty() && std::ranges::count(all, address) == 0) all.push_back(address);
  }

  void add_device(int rank, size_t server, const TableField& device) {
    const TableField id = device["device_id"];
    const int number = id.integer(INT32_MAX);
    if (!devices_.emplace(server, number).second) {
      id.reject("server {} has that device twice", table_.servers[server].id);
    }
    address_in(device, "backup_device_ip");
    table_.ranks[static_cast<size_t>(rank)] = {server, number, address_in(device, "device_ip")};
  }

  // Without a rank_id, devices are numbered in the order of the file.
  void read_group(const TableField& group, int& next_rank) {
    const TableField instances = group["instance_list"];
    check_count(group, "instance_count", instances.size(), "instance_list");
    for (const std::string_view key : {"device_count", "device_num"}) {
      check_count(group, key, count_in(instances, "devices"), "instance_list");
    }
    std::set<size_t> servers;
    instances.for_each([&](const TableField& instance) {
      const size_t server = *servers.insert(add_server(name_in(instance["server_id"]))).first;
      const std::optional<TableField> first = instance.find("rank_id");
      if (first) next_rank = first->integer(kMaxRanksInTable);
      instance["devices"].for_each([&](const TableField& device) {
        add_device(take_rank(static_cast<size_t>(next_rank), first.value_or(device)), server, device);
        ++next_rank;
      });
    });
    check_count(group, "server_num", servers.size(), "instance_list");
  }

  void read_super_pod(const TableField& pod) {
    const std::string name = name_in(pod["super_pod_id"]);
    pod["server_list"].for_each([&](const TableField& server) {
      const TableField id = server["server_id"];
      const auto found = numbers_.find(id.text());
      if (found == numbers_.end()) id.reject("the table's server_list has no such server");
      std::string& its = table_.servers[found->second].super_pod;
      if (!its.empty()) id.reject("that server is in super pod {} already", its);
      its = name;
    });
  }

  RankTable& table_;
  std::vector<bool> is_taken_;
  std::unordered_map<std::string, size_t> numbers_;  // of the servers
  std::set<std::pair<size_t, int>> devices_;
};

}  // namespace

std::optional<RankTable> RankTable::read(const std::string& path) {
  const nlohmann::json json = TableField::parse(path);
  const TableField top(json, path);
  if (const std::optional<TableField> status = top.find("status")) {
    if (status->text() == "initializing") return std::nullopt;
    if (status->text() != "completed") status->reject("it must be completed or initializing");
  }
  RankTable table{path};
  TableReader reader(table);
  const std::optional<TableField> field = top.find("version");
  const std::string version = field ? field->text() : "";
  if (version.empty() && !top.find("server_list")) {
    reader.read_groups(top);
  } else if (version.empty() || version == "1" || version == "1.0" || version == "1.2") {
    reader.read_servers(top);
  } else if (version == "2" || version == "2.0") {
    reader.read_ranks(top);
  } else {
    field->reject("the versions that hccl reads are 1.0, 1.2 and 2.0");
  }
  return table;
}

std::vector<std::pair<std::string_view, std::string>> RankTable::entry_of(int rank) const {
  const Rank& its = ranks[static_cast<size_t>(rank)];
  const Server& server = server_of(rank);
  return {{"server_id", server.id},
          {"device_id", std::to_string(its.device_id)},
          {"device_ip", its.device_ip},
          {"super_pod_id", server.super_pod},
          {"host_ip", fmt::format("{}", fmt::join(server.addresses, ","))}};
}

std::vector<Placement> RankTable::placements(Medium outside) const {
  std::vector<int> lowest_ranks(servers.size(), -1);
  std::vector<Placement> all;
  for (int rank = 0; rank < size(); ++rank) {
    int& lowest = lowest_ranks[ranks[static_cast<size_t>(rank)].server];
    if (lowest < 0) lowest = rank;
    const Server& server = server_of(rank);
    all.push_back({.host = lowest, .host_name = server.id, .outside = outside, .super_pod = server.super_pod});
  }
  return all;
}

}  // namespace hccl::topology
