#pragma once

#include <map>
#include <set>

#include "control/dialler.h"
#include "control/links.h"

namespace hccl {

// Builds the lanes to peers on other hosts, on the control thread: over verbs if both ends can prove that it works,
// else over TCP. The two ends talk in notes on their control connection, and whichever dialled that dials the rails.
class LaneBuilder {
 public:
  using Messenger = std::function<void(int peer, std::string_view note)>;

  LaneBuilder(int rank, const Roster& roster, std::span<const Interface> interfaces, bool may_use_tcp, Links& links,
              Messenger send);

  // `route` is that of the control connection, if this rank dialled it.
  void on_connected(int peer, std::optional<Route> route);
  void on_departure(int peer);
  void give_up() noexcept { work_.clear(); }
  // At any time, also before the peer is connected.
  void want(int peer, Lane lane);

  static bool is_for_lanes(std::string_view note);
  void on_note(int peer, std::string_view note);
  // For a caller that has proved it belongs to the job.
  void on_rail(FrameStream stream, std::string_view claim);

  void add_waits(Poller& poller) const;
  void advance();

 private:
  using Key = std::pair<int, Lane>;
  enum class Stage : uint8_t { kUnconnected, kOffered, kProving, kProven, kTcp, kClaimed };

  struct Work {
    Stage stage = Stage::kUnconnected;
    bool peer_has_proof = false;

    std::list<std::pair<Route, Dialler>> dialling;
    Time patience_ends;
    int attempts = 0;
    std::optional<Error> failure;  // thrown when the patience ends
    std::vector<std::pair<FrameStream, Route>> dialled;
    std::map<size_t, tcp::Rail> claimed;
  };

  void begin(Key key, Work& work);
  // Runs a step of the verbs handshake, and leaves verbs if it throws.
  void try_verbs(Key key, Work& work, const std::function<void(verbs::VerbsTransport&)>& step);
  void leave_verbs(Key key, Work& work, const Error& reason);
  void begin_tcp(Key key, Work& work);
  void dial_rails(Key key, Work& work);
  void advance_dialling(Key key, Work& work);
  void claim_rails(Key key, Work& work);
  void attach_rails(Key key, Work& work);
  void finish(Key key, Transport& transport, std::string_view how);
  void warn_once(const std::string& topic, const std::string& text);

  int rank_;
  const Roster& roster_;
  std::span<const Interface> interfaces_;
  bool may_use_tcp_;
  Links& links_;
  Messenger send_;

  std::map<int, std::optional<Route>> connected_;
  std::map<Key, Work> work_;
  std::vector<Address> dead_rails_;
  std::set<std::string> warned_;
};

}  // namespace hccl
