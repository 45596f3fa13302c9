#include "control/root_exchange.h"

#include <poll.h>

#include <cerrno>
#include <system_error>

#include "base/process.h"

namespace hccl {
namespace {

using namespace std::chrono_literals;

// The root knows which ranks are missing, so its verdict is worth a short wait past the deadline.
constexpr Duration kGrace = 1s;

std::string hello_frame(const Rendezvous& rendezvous, const RootHello& hello) {
  return encode(RootFrame::kHello, kRootMagic, kOldestProtocol, kNewestProtocol, rendezvous.ticket, hello);
}

}  // namespace

RootExchange::~RootExchange() {
  if (!root_thread_.joinable()) return;
  root_->close_by(Clock::now() + (patience_.aborted ? 0s : kGrace));
  root_thread_.join();
}

void RootExchange::dismiss(const Rendezvous& rendezvous) {
  if (rendezvous.opened_by_rank_zero) return;
  int error_number = 0;
  if (Fd socket = connect_to(rendezvous.address, SOCK_STREAM, Clock::now() + kGrace, error_number)) {
    FrameStream(std::move(socket)).send(hello_frame(rendezvous, {}), Clock::now() + kGrace);
  }
}

void RootExchange::open_root() {
  root_ = std::make_unique<Root>(listen_at(rendezvous_.address, SOCK_STREAM), rendezvous_.ticket);
  root_->close_by(patience_.deadline);
  root_thread_ = start_thread("hccl-root", [this] { root_->serve(); });
}

void RootExchange::join() {
  has_tried_to_join_ = true;
  if (rendezvous_.opened_by_rank_zero && rank_ == 0) open_root();
  int error_number = 0;
  for (Duration pause = 200us; !try_to_join(error_number); pause *= 2) {
    const std::string reason = std::generic_category().message(error_number);
    if (!rendezvous_.opened_by_rank_zero && (error_number != ETIMEDOUT || Clock::now() >= patience_.deadline)) {
      throw Error(hcclRemoteError,
                  "cannot reach the unique id's root at {} ({}); an id serves one init, on one host, while the process "
                  "that made it lives",
                  rendezvous_.address.to_string(), reason);
    }
    if (Clock::now() >= patience_.deadline) {
      throw Error(
          hcclRemoteError,
          "rank 0 did not join init at {} in time ({}); check that it runs on this host, or raise HCCL_CONNECT_TIMEOUT",
          rendezvous_.address.to_string(), reason);
    }
    pause = std::min(pause, patience_.next_look() - Clock::now());
    std::this_thread::sleep_for(pause);
  }
}

bool RootExchange::try_to_join(int& error_number) {
  Fd socket =
      connect_to(rendezvous_.address, SOCK_STREAM, std::min(patience_.deadline, Clock::now()) + kGrace, error_number);
  if (!socket) return false;
  stream_.emplace(std::move(socket));
  stream_->send(hello_frame(rendezvous_, {rank_, ranks_, process_token(), patience_.deadline - Clock::now()}),
                patience_.deadline);
  const std::optional<std::string> answer = next_frame();
  if (answer && Reader(*answer).get<RootFrame>() == RootFrame::kAdmitted) return true;
  stream_.reset();
  error_number = ECONNRESET;
  return false;
}

// Nothing if the root has closed the connection.
std::optional<std::string> RootExchange::next_frame() {
  while (stream_ && !stream_->is_closed()) {
    if (std::optional<std::string> frame = stream_->receive((static_cast<size_t>(ranks_) + 1) * kLongestRankFrame)) {
      Reader reader(*frame);
      if (reader.get<RootFrame>() != RootFrame::kFailure) return frame;
      has_verdict_ = true;
      throw reader.error();
    }
    if (Clock::now() >= patience_.deadline + kGrace) {
      has_verdict_ = true;
      throw Error(hcclRemoteError,
                  "the root at {} did not answer in time; check that rank 0, or the process that made the id, runs",
                  rendezvous_.address.to_string());
    }
    await(stream_->socket(), POLLIN, patience_.next_look());
  }
  return std::nullopt;
}

std::vector<std::string> RootExchange::all_gather(std::string_view text) {
  if (!has_tried_to_join_) join();
  // If this fails, the root's reason may still be waiting to be read.
  if (stream_) stream_->send(encode(RootFrame::kContribution, text), patience_.deadline);
  const std::optional<std::string> frame = next_frame();
  if (!frame) {
    throw Error(hcclRemoteError,
                "rank 0, or the process that made the unique id, exited or was killed during init; see its output");
  }
  Reader table(*frame);
  if (table.get<RootFrame>() != RootFrame::kTable) throw Malformed();
  std::vector<std::string> texts;
  for (int rank = 0; rank < ranks_; ++rank) texts.emplace_back(table.text());
  return texts;
}

Error RootExchange::withdraw(const Error& error) noexcept {
  if (has_verdict_) return error;
  try {
    patience_.deadline = std::min(patience_.deadline, Clock::now() + kGrace);
    if (!has_tried_to_join_) join();
    if (stream_) stream_->send(encode(RootFrame::kFailure, error), patience_.deadline);
    while (next_frame()) {
    }
  } catch (...) {
    if (has_verdict_ && error.code() == hcclRemoteError) return current_error();
  }
  return error;
}

}  // namespace hccl
