#include "control/watchdog/deadlock_detector.h"

#include <algorithm>
#include <set>

#include "control/watchdog/local_ranks.h"
#include "control/watchdog/watchdog.h"

namespace hccl::control {
namespace {

constexpr Duration kLongStall = 2 * engine::kWatchdogPeriod;
constexpr Duration kStallMemory = std::chrono::seconds(1);
constexpr Duration kMinSearchPeriod = 2 * engine::kWatchdogPeriod;
constexpr Duration kMaxSearchPeriod = std::chrono::seconds(2);
constexpr Duration kMaxWaitForReports = std::chrono::seconds(2);
constexpr int kMaxConfirmations = 4;

// A packet holds a route and a part of a report.
constexpr size_t kMaxHops = 240;
constexpr size_t kReportPartBytes = 4096;
constexpr size_t kMaxReportBytes = 16 << 20;
constexpr size_t kMaxQueuedQueries = 4096;
constexpr ptrdiff_t kMaxHopsInOneCommunicator = 16;
constexpr size_t kMaxCycleBytes = 700;  // with the rest of an error's text, it fits its 1000 bytes

}  // namespace

DeadlockDetector& DeadlockDetector::of_this_process() { return process_local<DeadlockDetector>(); }

bool DeadlockDetector::has_stall() const {
  const Time last = last_long_stall_;
  return last != Time() && Clock::now() - last < kStallMemory;
}

void DeadlockDetector::record_stall(Duration waited) noexcept {
  if (waited < kLongStall) return;
  const bool is_first = !has_stall();
  last_long_stall_ = Clock::now();
  if (!start_threads() || !is_first) return;
  const LockGuard lock(mutex_);
  changed_.notify_all();
}

// Never waits for stop(), which may be waiting for this thread. The next watchdog tick tries again.
bool DeadlockDetector::start_threads() noexcept {
  if (has_threads_) return true;
  if (!threads_mutex_.try_lock()) return false;
  const LockGuard lock(threads_mutex_, std::adopt_lock);
  try {
    if (!responder_.joinable()) responder_ = start_thread("hccl-deadlock", [this] { answer_queries(); });
    if (!searcher_.joinable()) searcher_ = start_thread("hccl-deadlock", [this] { search_periodically(); });
    has_threads_ = true;
  } catch (...) {
    // Without threads, the timeout remains.
  }
  return has_threads_;
}

void DeadlockDetector::stop() noexcept {
  const LockGuard threads(threads_mutex_);
  has_threads_ = false;
  {
    const LockGuard lock(mutex_);
    is_stopping_ = true;
    changed_.notify_all();
  }
  if (responder_.joinable()) responder_.join();
  if (searcher_.joinable()) searcher_.join();
  is_stopping_ = false;
}

// A direct connection replaces a long chain in one communicator, so that routes stay short and connections stay few.
DeadlockDetector::Route DeadlockDetector::extended(Route route, const Hop& hop) {
  const auto is_elsewhere = [&](const Hop& earlier) { return earlier.communicator != hop.communicator; };
  const auto chain = std::find_if(route.rbegin(), route.rend(), is_elsewhere).base();
  if (route.end() - chain < kMaxHopsInOneCommunicator) {
    route.push_back(hop);
  } else {
    chain->to = hop.to;
    route.erase(chain + 1, route.end());
  }
  return route;
}

bool DeadlockDetector::send(const Route& route, size_t position, Topic topic, std::string_view body) {
  const Message message{topic, std::string(body), static_cast<uint32_t>(position), route};
  const Hop& hop = route[position];
  bool is_sent = false;
  LocalRanks::for_each([&](Watchdog& rank) {
    if (rank.id() == RankId{hop.communicator, hop.from}) is_sent = rank.post_unless_stopped(hop.to, message);
  });
  return is_sent;
}

void DeadlockDetector::send_report(const Query& query, std::string_view report) {
  do {
    const std::string_view part = report.substr(0, kReportPartBytes);
    report.remove_prefix(part.size());
    send(query.return_route, 0, Topic::kReport, encode(query.number, static_cast<uint8_t>(!report.empty()), part));
  } while (!report.empty());
}

void DeadlockDetector::fail_rank(RankId rank, const Error& error) {
  LocalRanks::for_each([&](Watchdog& local) {
    if (local.id() == rank) local.fail(error);
  });
}

void DeadlockDetector::on_message(const Message& message) {
  const Topic topic = message.topic;
  const std::string_view body = message.body;
  const size_t position = message.position;
  const Route& route = message.route;
  if (topic > Topic::kFail || position >= route.size() || route.size() > kMaxHops) throw Malformed();

  const bool has_arrived = position + 1 == route.size();
  if (!has_arrived && (send(route, position + 1, topic, body) || topic != Topic::kQuery)) return;
  Reader reader(body);
  if (topic == Topic::kReport) return on_report(reader);
  if (topic == Topic::kFail) {
    const RankId rank{reader.get<uint64_t>(), reader.get<int32_t>()};
    return fail_rank(rank, reader.error());
  }

  Query query{{}, reader.get<uint64_t>(), reader.get<SurveyDepth>()};
  for (size_t hop = position + 1; hop-- > 0;) {
    query.return_route.push_back({route[hop].communicator, route[hop].to, route[hop].from});
  }
  // An empty report says at once that anything is possible.
  if (!has_arrived || !has_stall() || !has_threads_) return send_report(query, WaitReport().encode());
  on_query(std::move(query));
}

void DeadlockDetector::on_query(Query query) {
  const LockGuard lock(mutex_);
  if (queries_.size() < kMaxQueuedQueries) queries_.push_back(std::move(query));
  changed_.notify_all();
}

void DeadlockDetector::on_report(Reader body) {
  const auto number = body.get<uint64_t>();
  const bool has_more = body.get<uint8_t>() != 0;
  const std::string_view part = body.text();
  const LockGuard lock(mutex_);
  const auto reply = replies_.find(number);
  if (reply == replies_.end() || reply->second.bytes.size() > kMaxReportBytes) return;
  reply->second.bytes += part;
  reply->second.is_complete = !has_more;
  if (!has_more) changed_.notify_all();
}

// One survey serves all the queries that have come before it begins.
void DeadlockDetector::answer_queries() {
  for (;;) {
    UniqueLock lock(mutex_);
    changed_.wait(lock, [&]() REQUIRES(mutex_) { return is_stopping_ || !queries_.empty(); });
    if (is_stopping_) return;
    const std::vector<Query> queries = std::exchange(queries_, {});
    lock.unlock();
    try {
      const std::string report = survey_waits(std::ranges::max(queries, {}, &Query::depth).depth).encode();
      for (const Query& query : queries) send_report(query, report);
    } catch (...) {
      // A missing report only delays the detection.
    }
  }
}

// An empty route is this process. A report that does not come in time is empty.
std::vector<WaitReport> DeadlockDetector::collect(std::span<const Route> routes, SurveyDepth depth,
                                                  const std::atomic<bool>& is_cancelled) {
  UniqueLock lock(mutex_);
  const uint64_t first = last_query_ + 1;
  last_query_ += routes.size();
  for (size_t index = 0; index < routes.size(); ++index) replies_[first + index] = {};
  lock.unlock();

  std::vector<WaitReport> reports(routes.size());
  std::vector<size_t> asked;
  for (size_t index = 0; index < routes.size(); ++index) {
    if (routes[index].empty()) {
      reports[index] = survey_waits(depth);
    } else if (send(routes[index], 0, Topic::kQuery, encode(first + index, depth))) {
      asked.push_back(index);
    }
  }

  lock.lock();
  const auto has_come = [&](size_t index) REQUIRES(mutex_) { return replies_.at(first + index).is_complete; };
  wait_until(changed_, lock, Clock::now() + kMaxWaitForReports,
             [&] { return is_cancelled || std::ranges::all_of(asked, has_come); });
  std::vector<Reply> replies;
  for (size_t index = 0; index < routes.size(); ++index) replies.push_back(replies_.extract(first + index).mapped());
  lock.unlock();
  for (const size_t index : asked) {
    if (replies[index].is_complete) reports[index] = WaitReport::decode(replies[index].bytes);
  }
  return reports;
}

// Breadth first. A server that receives from any peer waits for them all, and were its clients to search on from it,
// the queries would be quadratic. So the process with the most waits has precedence.
DeadlockDetector::Neighbourhood DeadlockDetector::explore(Reach reach, const std::atomic<bool>& is_cancelled) {
  const auto precedence = [](const WaitReport& report) { return std::pair(report.calls.size(), report.process); };
  Neighbourhood found;
  std::set<RankId> known_ranks;
  std::set<uint64_t> known_processes;
  for (std::vector<Route> level(1); !level.empty() && !is_cancelled;) {
    std::vector<WaitReport> reports = collect(level, SurveyDepth::kWaits, is_cancelled);
    const size_t first_new = found.reports.size();
    for (size_t index = 0; index < level.size(); ++index) {
      if (reports[index].calls.empty() || !known_processes.insert(reports[index].process).second) continue;
      for (const WaitReport::Rank& rank : reports[index].ranks) known_ranks.insert(rank.id);
      found.routes.push_back(std::move(level[index]));
      found.reports.push_back(std::move(reports[index]));
    }
    level.clear();
    for (size_t index = first_new; index < found.reports.size(); ++index) {
      const WaitReport& report = found.reports[index];
      const bool searches_itself = reach == Reach::kLowerProcesses && precedence(report) > precedence(found.reports[0]);
      if (searches_itself || found.routes[index].size() == kMaxHops) continue;
      for (const WaitReport::StalledCall& call : report.calls) {
        const RankId waiter = report.ranks[call.rank].id;
        if (!known_ranks.insert({waiter.communicator, call.awaited_peer}).second) continue;
        level.push_back(extended(found.routes[index], {waiter.communicator, waiter.rank, call.awaited_peer}));
      }
    }
  }
  return found;
}

std::optional<WaitCycle> DeadlockDetector::find_cycle(RankId rank, const std::atomic<bool>& is_cancelled) {
  const Neighbourhood found = explore(Reach::kAllProcesses, is_cancelled);
  return WaitGraph(found.reports).find_cycle(rank);
}

// One rank of each communicator is enough, since it tells the others. The farthest come first, while the ranks on the
// way to them have no reason yet to leave.
void DeadlockDetector::report_deadlock(const WaitCycle& cycle, const Neighbourhood& found) {
  const Error error(hcclInvalidUsage,
                    "deadlock: {}. Make calls in the same order on all ranks, and group sends and receives that cross, "
                    "and the calls of ranks that share a thread",
                    describe_cycle(cycle, kMaxCycleBytes));
  std::set<uint64_t> communicators;
  for (const WaitCycleEntry& entry : cycle) communicators.insert(entry.rank.communicator);
  std::vector<std::pair<const Route*, RankId>> targets;
  for (size_t index = 0; index < found.reports.size(); ++index) {
    for (const WaitReport::Rank& rank : found.reports[index].ranks) {
      const bool is_in_cycle = std::ranges::count(cycle, rank.id, &WaitCycleEntry::rank) > 0;
      if (is_in_cycle && communicators.erase(rank.id.communicator) > 0) {
        targets.emplace_back(&found.routes[index], rank.id);
      }
    }
  }
  std::ranges::reverse(targets);
  for (const auto& [route, rank] : targets) {
    if (route->empty()) {
      fail_rank(rank, error);
    } else {
      send(*route, 0, Topic::kFail, encode(rank.communicator, rank.rank, error));
    }
  }
}

void DeadlockDetector::search() {
  const Neighbourhood found = explore(Reach::kLowerProcesses, is_stopping_);
  if (!WaitGraph(found.reports).find_cycle()) return;
  const auto next_round = [&] { return collect(found.routes, SurveyDepth::kCertainty, is_stopping_); };

  const std::vector<WaitReport> first = next_round();
  const WaitGraph graph(first);
  if (!graph.find_deadlock()) return;
  const std::vector<WaitReport> second = next_round();
  // On a busy machine a blocked thread may need longer for its watchdog ticks.
  for (int attempt = 0; attempt < kMaxConfirmations && pause(5 * engine::kWatchdogPeriod / 2); ++attempt) {
    WaitGraph confirmed = graph;
    confirmed.confirm(second, next_round());
    if (const std::optional<WaitCycle> cycle = confirmed.find_deadlock()) return report_deadlock(*cycle, found);
  }
}

// False if the detector is stopping.
bool DeadlockDetector::pause(Duration time) {
  UniqueLock lock(mutex_);
  return !wait_until(changed_, lock, Clock::now() + time, [&] { return is_stopping_.load(); });
}

// A wait can become part of a deadlock at any time, so the searches go on for as long as it lasts.
void DeadlockDetector::search_periodically() {
  for (Duration period = kMinSearchPeriod; !is_stopping_; period = std::min(2 * period, kMaxSearchPeriod)) {
    if (UniqueLock lock(mutex_); !has_stall()) {
      changed_.wait(lock, [&] { return is_stopping_ || has_stall(); });
      period = kMinSearchPeriod;
    }
    try {
      search();
    } catch (...) {
      // A search that fails must not fail the job.
    }
    pause(period);
  }
}

}  // namespace hccl::control
