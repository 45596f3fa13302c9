#include "control/connect/relays.h"

#include <cerrno>

#include "base/log.h"
#include "net/socket_state.h"

namespace hccl::control {
namespace {

constexpr Duration kRelayReplyPeriod = std::chrono::milliseconds(500);
constexpr Duration kAfterRefusal = std::chrono::milliseconds(20);

// A flow holds this much here, and twice as much in each of two sockets, because the kernel doubles their buffers.
constexpr size_t kRelayBuffer = 256 << 10;
static_assert(2 * 5 * kRelayBuffer <= tcp::ResumableSocket::kMaxRelayBytes);

// The other end's TCP talks only to this host, so it would never notice the silence by itself.
bool has_fallen_silent(const Fd& end) {
  const net::SocketState state(end);
  return state.is_unanswered && state.since_last_heard > std::chrono::seconds(2);
}

}  // namespace

void Relays::on_request(net::FramedSocket client, Reader request) {
  const int target_rank = request.get<int>();
  if (target_rank < 0 || target_rank >= peer_routes_.peer_table().size()) return;
  attempts_.push_back({std::move(client), peer_routes_.dialer(target_rank), Clock::now() + kRelayReplyPeriod,
                       request.get<uint8_t>() != 0});
}

void Relays::add_waits(net::Poller& poller) const {
  for (const RelayAttempt& attempt : attempts_) {
    attempt.dialer.add_waits(poller);
    poller.wake_by(attempt.next_reply);
  }
  for (const auto& [ends, is_for_rail, flows] : splices_) {
    for (const size_t from : {0U, 1U}) {
      if (flows[from].is_over) continue;
      if (flows[from].is_empty()) {
        poller.watch(ends[from]);
      } else {
        poller.watch(ends[1 - from], POLLOUT);
      }
    }
  }
}

bool Relays::advance(RelayAttempt& attempt) {
  if (std::optional<net::Dialer::Success> success = attempt.dialer.advance()) {
    attempt.client.post(encode(RelayReply::kConnected));
    Splice splice{{attempt.client.release(), success->connection.release()}, attempt.is_for_rail};
    for (const Fd& end : splice.ends) net::limit_buffers(end, kRelayBuffer);
    for (Flow& flow : splice.flows) flow.buffer = std::make_unique_for_overwrite<char[]>(kRelayBuffer);
    splices_.push_back(std::move(splice));
    log({LogLevel::kInfo, kLogNet}, "rank {} relays a connection to {}", peer_routes_.rank(),
        success->route.to.to_string());
    return false;
  }
  // The client is waiting to learn whether the target is dead, so a refusal is reported early.
  if (attempt.dialer.was_refused() && !attempt.dialer.is_host_responding()) {
    attempt.next_reply = std::min(attempt.next_reply, Clock::now() + kAfterRefusal);
  }
  if (!attempt.dialer.has_failed() && Clock::now() < attempt.next_reply) return true;
  attempt.next_reply = Clock::now() + kRelayReplyPeriod;
  if (attempt.dialer.is_host_responding()) return attempt.client.post(encode(RelayReply::kHostResponding));
  if (attempt.dialer.was_refused()) attempt.client.post(encode(RelayReply::kRefused));
  return false;
}

bool Relays::pump(Splice& splice, size_t from) {
  Flow& flow = splice.flows[from];
  const int target = splice.ends[1 - from].get();
  if (!flow.is_over && flow.is_empty()) {
    const ssize_t got = recv(splice.ends[from].get(), flow.buffer.get(), kRelayBuffer, 0);
    flow.begin = 0;
    flow.end = static_cast<size_t>(std::max<ssize_t>(got, 0));
    flow.is_over = got == 0 || (got < 0 && errno != EAGAIN);
    if (flow.is_over) shutdown(target, SHUT_WR);
  }
  if (!flow.is_over && !flow.is_empty()) {
    const ssize_t sent = send(target, &flow.buffer[flow.begin], flow.end - flow.begin, MSG_NOSIGNAL);
    flow.is_over = sent < 0 && errno != EAGAIN;
    flow.begin += static_cast<size_t>(std::max<ssize_t>(sent, 0));
    if (sent > 0 && splice.is_for_rail) last_used_ = Clock::now();
  }
  return !flow.is_over;
}

bool Relays::holds_bytes() const {
  const auto is_stuck = [](const Flow& flow) { return !flow.is_over && !flow.is_empty(); };
  return std::ranges::any_of(splices_, [&](const Splice& splice) {
    return splice.is_for_rail && std::ranges::any_of(splice.flows, is_stuck);
  });
}

void Relays::advance(const net::Poller& poller) {
  attempts_.remove_if([&](RelayAttempt& attempt) {
    try {
      return !advance(attempt);
    } catch (const Error&) {
      return true;  // out of descriptors, which is no reason for this rank to fail; the client tries another
    }
  });
  const bool is_check_due = Clock::now() >= next_check_;
  if (is_check_due) next_check_ = Clock::now() + kRelayReplyPeriod / 2;
  splices_.remove_if([&](Splice& splice) {
    if (is_check_due && std::ranges::any_of(splice.ends, has_fallen_silent)) return true;
    if (!poller.is_ready(splice.ends[0]) && !poller.is_ready(splice.ends[1])) return false;
    const bool goes_forth = pump(splice, 0);
    return !pump(splice, 1) && !goes_forth;
  });
}

}  // namespace hccl::control
