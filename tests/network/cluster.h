#pragma once

#include "support/processes.h"

namespace test {

// Hosts as network namespaces. They live in a user namespace that the test makes, so nothing leaves or outlasts it.
class Cluster {
 public:
  // Runs `body` in a child process that stands beside the hosts' switches. Skips the test if that is not allowed.
  static void with(int hosts, const std::function<void(Cluster&)>& body, std::chrono::seconds extra_timeout = {});

  // Shell commands, which must succeed.
  static void run(const std::string& commands);
  static void run_on(int host, const std::string& commands);

  // Gives a host an interface on a switch, which is made on first use. The cable's other end is "NAME-HOST".
  static void plug(int host, const std::string& name, const std::string& to_switch, const std::string& address);
  // Gives each host an eth0 with the address 10.1.0.(host + 1).
  void plug_all() const;
  // And an eth1 with 10.2.0.(host + 1), on another switch.
  void plug_all_again() const;

  // Faults.
  static void set_cable(const std::string& cable, bool is_plugged);
  // Drops the packets that come in and match, in the words of nftables. An empty text ends that.
  static void drop_on(int host, const std::string& match, const std::string& verdict = "drop");
  static void reset_connections(int host);
  // Says so if this kernel cannot.
  static bool can_reset();

  // Rank r runs on host r modulo the number of hosts.
  std::unique_ptr<Processes> start(int ranks, const Processes::Body& body) const;
  // The same for ranks that have joined one communicator.
  void run_job(int ranks, const std::function<void(const Rank&)>& body) const;

  // In a rank.
  static void set_hosts_file(const std::string& text);
  // There, or beside the switches for a cable.
  static uint64_t bytes_sent_on(const std::string& interface);
  static uint64_t bytes_received_on(const std::string& interface);
  // As of one moment.
  static std::vector<uint64_t> bytes_received_on_each(const std::vector<std::string>& interfaces);

 private:
  explicit Cluster(int hosts) : hosts_(hosts) {}

  int hosts_;
};

// Events of a job that keeps summing.
constexpr int kSumming = 0;
constexpr int kStopSumming = 1;
// Until a call fails, or the test says so.
hcclResult_t keep_summing(Processes& job, const Rank& self, size_t count);

// Joins as a launcher's rank, with no unique id.
hcclResult_t init_at(const std::string& root, hcclComm_t& comm, int rank, int ranks);

// The library's log of this process, from here on.
class Log {
 public:
  Log();
  std::string text() const { return read_file(path_); }

 private:
  std::string path_;
};

}  // namespace test
