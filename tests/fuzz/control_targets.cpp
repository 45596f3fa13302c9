#include <poll.h>

#include "comm/communicator_table.h"
#include "control/recovery/oob_control.h"
#include "control/watchdog/rank_status.h"
#include "control/watchdog/wait_graph.h"
#include "fuzz/targets.h"

namespace hccl::fuzz {
namespace {

// A job takes too long to make for each input. So inputs share one, and a finding may need those before it too.
comm::Session& session_to_spoil() {
  constexpr unsigned kInputsForEachJob = 100;
  static auto* const kJob = new std::optional<StoppedJob>;
  static unsigned inputs = 0;
  if (inputs++ % kInputsForEachJob == 0) kJob->emplace();
  return kJob->value().rank_zero();
}

}  // namespace

// Control messages go through the bus, so that they reach the handlers of a whole session.
void control_messages(std::string_view input) {
  comm::Session& session = session_to_spoil();
  for (const std::string_view message : messages_in(input)) {
    if (message.empty()) continue;
    const auto first = static_cast<uint8_t>(message.front());
    const int peer = 1 + first % 2;
    const auto kind =
        static_cast<control::MessageType>(first / 2 % (static_cast<int>(control::MessageType::kCount) + 1));
    const std::string note = encode(kind) + expanded(message.substr(1), session.peer_table().public_id());
    ignoring_errors([&] { session.bus().dispatch(peer, note); });
    ignoring_errors([&] { session.bus().publish_view(); });
  }
  const std::atomic<bool> aborted{false};
  constexpr std::array kMembers{0, 1, 2};
  control::OobViaControl(session.recovery_service(), kMembers, 0, {}, {Clock::now(), aborted}).throw_if_failed();
}

// Resume requests, relay requests and status requests.
void first_frame(std::string_view input) {
  control::TcpConnector& connector = session_to_spoil().control_thread().tcp_connector();
  for (const std::string_view message : messages_in(input)) {
    ignoring_errors([&] { connector.on_accepted({net::FramedSocket(socket_with("")), expanded(message)}); });
  }
}

// The first packet at the Unix socket of a running rank, after which that hangs up.
void local_hello(std::string_view input) {
  static const control::PeerTable& peer_table = []() -> const control::PeerTable& {
    static std::array<hcclComm_t, 2> comms{};
    setenv("HCCL_TRANSPORTS", "shm", 1);
    require(hcclCommInitAll(comms.data(), 2, nullptr) == hcclSuccess);
    setenv("HCCL_TRANSPORTS", "tcp", 1);
    return comm::CommLock(comms.front())->session().peer_table();
  }();
  std::string packet = expanded(input);
  if (input.size() % 2 == 0) packet = encode(peer_table.job_id()) + packet.substr(0, 2 * sizeof(int32_t));
  int error_number = 0;
  const Fd socket =
      net::start_connecting(net::Address::local(peer_table[0].endpoint), {}, SOCK_SEQPACKET, error_number);
  require(socket && net::send_packet(socket, packet) == 0);
  require(net::await(socket, POLLIN, Clock::now() + std::chrono::seconds(8)));
}

void rank_statuses(std::string_view input) {
  const std::string fields = expanded(input);
  Reader reader(fields);
  const control::RankStatuses roll{reader.get<control::RankStatus>(), std::nullopt, reader.get<control::RankStatus>()};
  control::describe_statuses(roll, StoppedJob::pristine().peer_table());
  control::describe_missing_ranks(roll, StoppedJob::pristine().peer_table(), reader.get<engine::Signature>());
}

void wait_reports(std::string_view input) {
  std::vector<control::WaitReport> reports;
  for (const std::string_view message : messages_in(input)) {
    ignoring_errors([&] { reports.push_back(control::WaitReport::decode(expanded(message))); });
  }
  if (reports.empty()) return;
  control::WaitGraph graph(reports);
  if (const std::optional<control::WaitCycle> cycle = graph.find_cycle()) control::describe_cycle(*cycle, 100);
  const std::vector<control::WaitReport> others(reports.rbegin(), reports.rend());
  graph.confirm(reports, others);
  graph.find_deadlock();
}

}  // namespace hccl::fuzz
