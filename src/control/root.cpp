#include "control/root.h"

#include <poll.h>

#include <algorithm>

#include "base/process.h"
#include "base/text.h"
#include "engine/signature.h"

namespace hccl {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTick = 20ms;
constexpr Duration kSendPatience = 2s;
constexpr Duration kTimeToSayHello = 250ms;  // before a stranger can lose its place to a newcomer
constexpr size_t kMostStrangers = 256;

}  // namespace

void Root::serve() noexcept {
  while (!is_over_) {
    try {
      step();
    } catch (...) {
      is_over_ = failure_.has_value();  // a second fault ends it
      try {
        fail(current_error());
      } catch (...) {
        is_over_ = true;  // the ranks see their connections close
      }
    }
  }
  guests_.clear();
  listener_ = {};
}

void Root::step() {
  wait_for_input();
  guests_.remove_if([](const Guest& guest) { return guest.is_dismissed; });
  if (!failure_ && ranks_ > 0 && contributions_ == ranks_) finish_round();

  const bool is_late = Clock::now() >= std::min(deadline_, closing_time_.load());
  if (is_late && !is_over_) fail_for_lateness();
  // After a failure, ranks that are still on their way are told too.
  is_over_ |= is_late || (failure_ && ranks_ > 0 && std::ssize(admitted_) >= ranks_);
}

void Root::wait_for_input() {
  const bool listens = listener_ && Clock::now() >= listen_again_;
  std::vector<pollfd> watched;
  for (const Guest& guest : guests_) watched.push_back({guest.stream.socket().get(), POLLIN, 0});
  if (listens) watched.push_back({listener_.get(), POLLIN, 0});
  // An id may lie unused for ever, and should cost nothing meanwhile.
  const bool is_idle = ranks_ == 0 && listens && closing_time_.load() == Time::max();
  if (poll(watched.data(), watched.size(), is_idle ? -1 : static_cast<int>(kTick / 1ms)) <= 0) return;

  auto event = watched.begin();
  for (Guest& guest : guests_) {
    if (event++->revents != 0 && !guest.is_dismissed) hear(guest);
  }
  if (listens && listener_ && watched.back().revents != 0) accept_guest();
}

void Root::accept_guest() {
  try {
    if (Fd socket = accept_from(listener_)) guests_.push_back({FrameStream(std::move(socket)), Clock::now()});
    if (guests_.size() > admitted_.size() + kMostStrangers) evict_stranger();
  } catch (const Error& out_of_descriptors) {
    if (evict_stranger()) return;
    listen_again_ = Clock::now() + kTick;
    if (std::ranges::all_of(guests_, [](const Guest& guest) { return guest.hello.has_value(); })) {
      fail(Error(hcclSystemError, "the process that holds the unique id {}", out_of_descriptors.what()));
    }
  }
}

bool Root::evict_stranger() {
  const auto oldest = std::ranges::find_if(guests_, [](const Guest& guest) { return !guest.hello; });
  if (oldest == guests_.end() || Clock::now() - oldest->arrived < kTimeToSayHello) return false;
  guests_.erase(oldest);
  return true;
}

void Root::hear(Guest& guest) {
  bool is_garbled = false;
  if (const std::optional<std::string> bytes = guest.stream.receive(kLongestRankFrame)) {
    try {
      Reader frame(*bytes);
      const auto kind = frame.get<RootFrame>();
      if (!guest.hello && kind == RootFrame::kHello) {
        admit(guest, frame);
      } else if (guest.hello && kind == RootFrame::kContribution && !guest.contribution) {
        guest.contribution = frame.text();
        ++contributions_;
      } else if (guest.hello && kind == RootFrame::kFailure) {
        fail(failure_of_rank(guest.hello->rank, frame.error()));
      } else {
        is_garbled = true;
      }
    } catch (const Malformed&) {
      is_garbled = true;
    }
  }
  if (!is_garbled && !guest.stream.is_closed()) return;
  guest.is_dismissed = true;
  if (guest.hello) {
    fail(Error(hcclRemoteError, "rank {} exited or was killed during init; see its output", guest.hello->rank));
  }
}

void Root::admit(Guest& guest, Reader& frame) {
  if (frame.get<uint32_t>() != kRootMagic) throw Malformed();
  const auto oldest = frame.get<uint16_t>();
  const auto protocol = std::min(frame.get<uint16_t>(), kNewestProtocol);
  if (frame.get<Secret>() != ticket_) {
    return dismiss(guest,
                   Error(hcclInvalidUsage,
                         "another job is at that address; check the unique id, HCCL_COMM_ID and HCCL_JOB_TOKEN"));
  }
  const auto hello = frame.get<RootHello>();
  if (hello.ranks == 0) {
    guest.is_dismissed = true;
    is_over_ = ranks_ == 0;
    return;
  }
  if (hello.rank < 0 || hello.rank >= hello.ranks || hello.ranks > kMostRanks ||
      hello.patience > std::chrono::years(200)) {
    throw Malformed();
  }

  if (ranks_ == 0) {
    ranks_ = hello.ranks;
    first_rank_ = hello.rank;
    first_arrival_ = Clock::now();
  }
  const bool is_new = admitted_.insert(hello.rank).second;
  if (failure_) {
    // A rank that has been told, and comes again, is looking for the root of its next attempt.
    if (is_new) dismiss(guest, *failure_);
    guest.is_dismissed = true;
    return;
  }
  guest.hello = hello;
  deadline_ = std::min(deadline_, Clock::now() + hello.patience);
  if (protocol < std::max(oldest, kOldestProtocol)) {
    fail(Error(hcclInvalidUsage, "rank {} shares no protocol version with the root; use one hccl release on all ranks",
               hello.rank));
  } else if (hello.ranks != ranks_) {
    fail(Error(hcclInvalidUsage, "rank {} expects {} ranks but rank {} expects {}; pass the same count on all ranks",
               hello.rank, hello.ranks, first_rank_, ranks_));
  } else if (!is_new) {
    fail(Error(hcclInvalidUsage, "two callers claim rank {}; give each its own rank", hello.rank));
  } else {
    guest.stream.send(encode(RootFrame::kAdmitted, protocol), Clock::now() + kSendPatience);
    if (std::ssize(admitted_) == ranks_) listener_ = {};  // frees the address for the next init
  }
}

void Root::finish_round() {
  std::vector<std::string> texts(static_cast<size_t>(ranks_));
  for (Guest& guest : guests_) {
    if (guest.hello && guest.contribution) {
      texts[static_cast<size_t>(guest.hello->rank)] = std::move(*guest.contribution);
    }
    guest.contribution.reset();
  }
  Writer table;
  table.put(RootFrame::kTable);
  for (const std::string& text : texts) table.put(text);
  contributions_ = 0;
  send_to_ranks(table.take());
  is_over_ = ++round_ == kInitRounds;
}

void Root::fail_for_lateness() {
  std::set<int> punctual;
  for (const Guest& guest : guests_) {
    if (guest.hello && guest.contribution) punctual.insert(guest.hello->rank);
  }
  const bool all_came = std::ssize(admitted_) == ranks_;
  std::vector<int> late;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!(all_came ? punctual : admitted_).contains(rank)) late.push_back(rank);
  }
  fail(Error(hcclRemoteError,
             "{} of {} did not {} init within {:.1f} s; check that every rank runs, or raise HCCL_CONNECT_TIMEOUT",
             list_ranks(late), ranks_, all_came ? "finish" : "join", to_seconds(Clock::now() - first_arrival_)));
}

void Root::fail(const Error& error) {
  if (failure_) return;
  failure_ = error;
  send_to_ranks(encode(RootFrame::kFailure, error));
  for (Guest& guest : guests_) guest.is_dismissed |= guest.hello.has_value();
}

// A rank in this process may exit as soon as it has its answer, and take this thread with it. So it hears last.
void Root::send_to_ranks(std::string_view frame) {
  for (const bool in_this_process : {false, true}) {
    for (Guest& guest : guests_) {
      if (guest.hello && (guest.hello->process == process_token()) == in_this_process) {
        guest.stream.send(frame, Clock::now() + kSendPatience);
      }
    }
  }
}

void Root::dismiss(Guest& guest, const Error& error) {
  guest.stream.send(encode(RootFrame::kFailure, error), Clock::now());
  guest.is_dismissed = true;
}

}  // namespace hccl
