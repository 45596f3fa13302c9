#include "control/watchdog/status_query.h"

#include <list>

#include "control/connect/connection_purpose.h"

namespace hccl::control {
namespace {

constexpr Duration kStatusReplyTimeout = std::chrono::seconds(1);
constexpr size_t kMaxStatusQueries = 16;

Fd send_local_request(uint64_t endpoint, StatusRequest request) {
  int error_number = 0;
  Fd socket = net::start_connecting(net::Address::local(endpoint), {}, SOCK_SEQPACKET, error_number);
  return socket && net::send_packet(socket, encode(ConnectionPurpose::kStatusRequest, request)) == 0 ? std::move(socket)
                                                                                                     : Fd();
}

class StatusQuery {
 public:
  StatusQuery(const PeerRoutes& peer_routes, int rank) : rank_(rank), deadline_(Clock::now() + kStatusReplyTimeout) {
    if (rank == peer_routes.rank() || peer_routes.peer_table().share_memory(peer_routes.rank(), rank)) {
      socket_ = send_local_request(peer_routes.peer_table()[rank].endpoint, StatusRequest::kRankStatus);
    } else {
      dialer_ = peer_routes.dialer(rank);
    }
  }

  int rank() const { return rank_; }

  void add_waits(net::Poller& poller) const {
    poller.wake_by(deadline_);
    if (dialer_) {
      dialer_->add_waits(poller);
    } else {
      poller.watch(connection_ ? connection_->socket() : socket_);
    }
  }

  // Nothing while it goes on, and an empty text if there will be no answer.
  std::optional<std::string> advance() {
    if (std::optional<net::Dialer::Success> success = dialer_ ? dialer_->advance() : std::nullopt) {
      dialer_.reset();
      connection_.emplace(std::move(success->connection))
          .post(encode(ConnectionPurpose::kStatusRequest, StatusRequest::kRankStatus));
    }
    if (std::optional<std::string> frame = connection_ ? connection_->receive(sizeof(RankStatus)) : std::nullopt) {
      return frame;
    }
    if (std::optional<net::Packet> packet = socket_ ? net::receive_packet(socket_) : std::nullopt) return packet->bytes;
    const bool has_failed = dialer_ ? dialer_->has_failed() : connection_ ? connection_->is_closed() : !socket_;
    return has_failed || Clock::now() >= deadline_ ? std::optional("") : std::nullopt;
  }

 private:
  int rank_;
  Time deadline_;
  Fd socket_;
  std::optional<net::Dialer> dialer_;
  std::optional<net::FramedSocket> connection_;
};

}  // namespace

std::optional<RankStatuses> query_all_ranks(const PeerRoutes& peer_routes, const std::atomic<bool>& is_cancelled,
                                            const std::function<bool(int rank, const RankStatus&)>& is_enough,
                                            const RankStatuses* earlier) {
  RankStatuses statuses(static_cast<size_t>(peer_routes.peer_table().size()));
  std::list<StatusQuery> queries;
  int next = 0;
  // Few at first, because every rank may be asking, and the first answers are enough for most.
  for (size_t max_in_flight = 1; next < std::ssize(statuses) || !queries.empty();
       max_in_flight = std::min(max_in_flight + 1, kMaxStatusQueries)) {
    for (; next < std::ssize(statuses) && queries.size() < max_in_flight; ++next) {
      if (!earlier || (*earlier)[static_cast<size_t>(next)]) queries.emplace_back(peer_routes, next);
    }
    bool may_stop = is_cancelled;
    const size_t ended = queries.remove_if([&](StatusQuery& query) {
      const std::optional<std::string> answer = query.advance();
      if (!answer || answer->size() != sizeof(RankStatus)) return answer.has_value();
      const RankStatus& status = statuses[static_cast<size_t>(query.rank())].emplace(Reader(*answer).get<RankStatus>());
      may_stop |= is_enough && is_enough(query.rank(), status);
      return true;
    });
    if (may_stop) return std::nullopt;
    if (ended > 0 || queries.empty()) continue;
    net::Poller poller(Clock::now() + std::chrono::milliseconds(20));
    for (const StatusQuery& query : queries) query.add_waits(poller);
    poller.wait();
  }
  return statuses;
}

std::optional<std::string> query_local_rank(uint64_t endpoint, StatusRequest request, Duration timeout) {
  const Fd socket = send_local_request(endpoint, request);
  if (!socket) return "";
  std::optional<net::Packet> packet;
  for (const Time deadline = Clock::now() + timeout; !packet && net::await(socket, POLLIN, deadline);) {
    packet = net::receive_packet(socket);
  }
  return packet ? std::optional(packet->bytes) : std::nullopt;
}

}  // namespace hccl::control
