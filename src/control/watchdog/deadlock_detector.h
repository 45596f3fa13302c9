#pragma once

// Distributed deadlock detection: finds calls that wait for each other in a cycle, through any streams, groups, tags,
// threads and communicators.
//
// The graph. Each process reports its own part of an AND/OR wait-for graph (wait_survey.h). A stalled call needs the
// awaited peer's matching call. If the peer has made that call, it needs the work that it is queued behind. If not, it
// needs a thread of the peer's to make it: the thread whose blocked call holds that communicator, or else any thread
// (idle_threads.h). Reducing the joined graph leaves the calls that can never move (wait_graph.h).
//
// The search. A process with a stalled call collects the reports, going from each stalled call to the process that it
// awaits. Queries are source-routed along those same waits, because two processes of a cycle may share no
// communicator. A search does not go on from a process of higher precedence, which searches for itself. So few searches
// are long, and the highest process in a deadlock sees all of it.
//
// The confirmation. Reports are made at different times, and a message may be on its way, so one round proves nothing.
// If there is a cycle, three more rounds follow, each after the one before has ended. The first gives the graph. A
// node stays blocked only if its facts still hold in the third, so all held together when the first ended. The links
// were idle then, and every stalled call has polled without progress since the second began. So nothing that was sent
// before has been missed, and nothing has been sent since.
//
// The result. Only the communicators in the cycle fail. A call that waits for it from outside may be served once its
// ranks have their errors. A missing report, a busy link or a thread that may run leaves a cycle uncertain, and then
// only the stall warning names it.

#include <atomic>
#include <condition_variable>
#include <map>
#include <thread>

#include "base/mutex.h"
#include "control/bus/messages.h"
#include "control/watchdog/wait_graph.h"
#include "control/watchdog/wait_survey.h"

namespace hccl::control {

// There is one detector in each process. From the first long stall until stop() it has two threads ("hccl-deadlock"):
// one searches, and one answers queries. Control threads forward the messages.
class DeadlockDetector {
 public:
  enum class Topic : uint8_t {
    kQuery,   // its number, SurveyDepth
    kReport,  // the query's number, whether more follows, a part of the WaitReport
    kFail,    // a RankId, and its Error
  };
  // One step of a route, over a communicator's control connection.
  struct Hop {
    uint64_t communicator;
    int32_t from;
    int32_t to;
  };
  using Route = std::vector<Hop>;
  struct Message {
    static constexpr auto kType = MessageType::kDeadlock;
    Topic topic;
    std::string body;
    uint32_t position;  // of the hop that it is taking
    Route route;
  };

  static DeadlockDetector& of_this_process();

  // On the thread that drives the call, at each watchdog tick.
  void record_stall(Duration waited) noexcept;
  // On a control thread.
  void on_message(const Message& message);
  // Blocks. Returns a cycle that a stalled call of `rank` is in or waits for, certain or not.
  std::optional<WaitCycle> find_cycle(RankId rank, const std::atomic<bool>& is_cancelled);
  // Called when the process has no communicator left.
  void stop() noexcept;

 private:
  enum class Reach { kLowerProcesses, kAllProcesses };
  struct Query {
    Route return_route;
    uint64_t number;
    SurveyDepth depth;
  };
  struct Reply {
    std::string bytes;
    bool is_complete = false;
  };
  // The processes that a search has found, this one first.
  struct Neighbourhood {
    std::vector<Route> routes;
    std::vector<WaitReport> reports;
  };

  static Route extended(Route route, const Hop& hop);
  // False if the hop at `position` cannot be taken now.
  static bool send(const Route& route, size_t position, Topic topic, std::string_view body);
  static void send_report(const Query& query, std::string_view report);
  static void fail_rank(RankId rank, const Error& error);
  static void report_deadlock(const WaitCycle& cycle, const Neighbourhood& found);

  bool has_stall() const;
  bool start_threads() noexcept;
  void on_query(Query query);
  void on_report(Reader body);
  void answer_queries();
  void search_periodically();
  bool pause(Duration time);
  void search();
  Neighbourhood explore(Reach reach, const std::atomic<bool>& is_cancelled);
  std::vector<WaitReport> collect(std::span<const Route> routes, SurveyDepth depth,
                                  const std::atomic<bool>& is_cancelled);

  std::atomic<Time> last_long_stall_{};
  std::atomic<bool> has_threads_{false};
  std::atomic<bool> is_stopping_{false};

  Mutex threads_mutex_;
  std::thread responder_ GUARDED_BY(threads_mutex_);
  std::thread searcher_ GUARDED_BY(threads_mutex_);

  Mutex mutex_;
  std::condition_variable changed_;
  std::vector<Query> queries_ GUARDED_BY(mutex_);
  uint64_t last_query_ GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Reply> replies_ GUARDED_BY(mutex_);  // by query number, while they are awaited
};

}  // namespace hccl::control
