#include "network/cluster.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace test {
namespace {

bool isolate() {
  setenv("PATH", fmt::format("{}:/usr/sbin:/sbin", std::getenv("PATH")).c_str(), 1);
  return enter_namespaces(CLONE_NEWNET | CLONE_NEWNS) && mount("none", "/run", "tmpfs", 0, nullptr) == 0 &&
         std::system("ip link add probe type veth && ip link del probe && ip link set lo up") == 0;
}

void enter_host(int host) {
  const std::string name = fmt::format("host{}", host);
  const int network = open(("/run/netns/" + name).c_str(), O_RDONLY | O_CLOEXEC);
  if (setns(network, CLONE_NEWNET) != 0 || unshare(CLONE_NEWUTS | CLONE_NEWNS | CLONE_NEWIPC) != 0 ||
      sethostname(name.data(), name.size()) != 0) {
    throw std::runtime_error("cannot enter " + name);
  }
  close(network);
}

std::string counter_table() { return read_file("/proc/self/net/dev"); }

uint64_t counter_of(const std::string& interface, int column, const std::string& table = counter_table()) {
  std::istringstream row(table.substr(table.find(interface + ":") + interface.size() + 1));
  uint64_t number = 0;
  for (; column >= 0; --column) row >> number;
  return number;
}

}  // namespace

void Cluster::with(int hosts, const std::function<void(Cluster&)>& body, std::chrono::seconds extra_timeout) {
  if (!child_can(isolate)) {
    ASSERT_EQ(std::getenv("CI"), nullptr) << "CI must be able to make network namespaces";
    GTEST_SKIP() << "this user may not make network namespaces, or iproute2 is missing";
  }
  Processes(1, [&](Processes&, int) {
    ASSERT_TRUE(isolate());
    unsetenv("HCCL_SOCKET_IFNAME");
    for (int host = 0; host < hosts; ++host) {
      run(fmt::format("ip netns add host{0} && ip -n host{0} link set lo up", host));
    }
    Cluster cluster(hosts);
    body(cluster);
  }).finish(extra_timeout);
}

void Cluster::run(const std::string& commands) {
  if (std::system(("set -e; " + commands).c_str()) != 0) throw std::runtime_error("failed: " + commands);
}

void Cluster::run_on(int host, const std::string& commands) {
  run(fmt::format("nsenter --net=/run/netns/host{} sh -ec '{}'", host, commands));
}

void Cluster::plug(int host, const std::string& name, const std::string& to_switch, const std::string& address) {
  run(fmt::format("ip link show {0} >/dev/null 2>&1 || ip link add {0} up type bridge mcast_snooping 0", to_switch));
  run(fmt::format("ip link add {0}-{1} up master {2} type veth peer name {0} netns host{1}", name, host, to_switch));
  // Without an automatic link-local address, a host has exactly the addresses that the test gives it.
  run_on(host,
         fmt::format("ip link set {0} addrgenmode none || true; ip link set {0} up; ip address add {1} dev {0} {2}",
                     name, address, address.find(':') == std::string::npos ? "" : "nodad"));
  // The kernel takes a moment to notice the carrier.
  EXPECT_TRUE(eventually([&] {
    return std::system(fmt::format("ip -n host{1} link show {0} | grep -q 'state UP' && bridge link show dev {0}-{1} | "
                                   "grep -q forwarding",
                                   name, host)
                           .c_str()) == 0;
  }));
}

void Cluster::plug_all() const {
  for (int host = 0; host < hosts_; ++host) plug(host, "eth0", "switch", fmt::format("10.1.0.{}/24", host + 1));
}

void Cluster::plug_all_again() const {
  for (int host = 0; host < hosts_; ++host) plug(host, "eth1", "second", fmt::format("10.2.0.{}/24", host + 1));
}

void Cluster::set_cable(const std::string& cable, bool is_plugged) {
  run(fmt::format("ip link set {} {}", cable, is_plugged ? "up" : "down"));
}

void Cluster::drop_on(int host, const std::string& match, const std::string& verdict) {
  run_on(host,
         match.empty()
             ? "nft flush ruleset"
             : fmt::format("nft \"table inet faults {{ chain in {{ type filter hook input priority 0; {} {}; }}; }}\"",
                           match, verdict));
}

void Cluster::reset_connections(int host) { run_on(host, "ss --kill --tcp state established >/dev/null"); }

bool Cluster::can_reset() {
  static const bool can = child_can([] {
    enter_host(0);
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t length = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    return bind(listener, generic, length) == 0 && listen(listener, 1) == 0 &&
           getsockname(listener, generic, &length) == 0 &&
           std::system(fmt::format("ss -KHlt sport = {} 2>/dev/null | grep -q .", ntohs(address.sin_port)).c_str()) ==
               0;
  });
  if (!can) fmt::print("SKIPPED: resets, which need a kernel with CONFIG_INET_DIAG_DESTROY\n");
  return can;
}

std::unique_ptr<Processes> Cluster::start(int ranks, const Processes::Body& body) const {
  return std::make_unique<Processes>(ranks, [&](Processes& job, int rank) {
    enter_host(rank % hosts_);
    body(job, rank);
  });
}

void Cluster::run_job(int ranks, const std::function<void(const Rank&)>& body) const {
  start(ranks, [&](Processes& job, int) {
    const Rank self = job.join();
    body(self);
    EXPECT_OK(hcclCommDestroy(self.comm));
  })->finish();
}

void Cluster::set_hosts_file(const std::string& text) {
  const std::string path = fmt::format("/run/hosts-{}", getpid());
  std::ofstream(path) << text;
  ASSERT_EQ(mount(path.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr), 0);
}

uint64_t Cluster::bytes_sent_on(const std::string& interface) { return counter_of(interface, 8); }
uint64_t Cluster::bytes_received_on(const std::string& interface) { return counter_of(interface, 0); }

std::vector<uint64_t> Cluster::bytes_received_on_each(const std::vector<std::string>& interfaces) {
  const std::string table = counter_table();
  std::vector<uint64_t> bytes;
  for (const std::string& interface : interfaces) bytes.push_back(counter_of(interface, 0, table));
  return bytes;
}

hcclResult_t keep_summing(Processes& job, const Rank& self, size_t count) {
  hcclResult_t result = checked_sum(self, count);
  job.meet();
  job.announce(kSumming);
  for (int is_done = 0; result == hcclSuccess && is_done == 0;) {
    is_done = job.has_happened(kStopSumming) ? 1 : 0;
    result = hcclAllReduce(&is_done, &is_done, 1, hcclInt32, hcclMin, self.comm, nullptr);
    if (result == hcclSuccess) result = checked_sum(self, count);
  }
  return result;
}

hcclResult_t init_at(const std::string& root, hcclComm_t& comm, int rank, int ranks) {
  setenv("HCCL_COMM_ID", root.c_str(), 1);
  setenv("HCCL_RANK", std::to_string(rank).c_str(), 1);
  setenv("HCCL_WORLD_SIZE", std::to_string(ranks).c_str(), 1);
  return hcclCommInitFromEnv(&comm);
}

Log::Log() : path_(fmt::format("/run/log-{}", getpid())) {
  setenv("HCCL_DEBUG", "info", 1);
  setenv("HCCL_DEBUG_FILE", path_.c_str(), 1);
}

}  // namespace test
