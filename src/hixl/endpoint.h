#pragma once

#include <list>

#include "hixl/connection.h"
#include "hixl/door.h"

namespace hccl::hixl {

// What a hixlEndpoint_t stands for. For any thread. A thread of its own takes calls, and clears ended connections away.
class Endpoint {
 public:
  Endpoint(std::string_view address, std::string token, int device);
  ~Endpoint() { close(); }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  const std::string& address() const { return door_.addresses; }
  const std::string& token() const { return token_; }
  Holdings& holdings() const { return *holdings_; }

  hixlPeer_t connect(std::string_view address, std::string_view token, Duration longest);
  void deregister(Key key, bool is_cache);
  bool is_closed() const { return is_closed_; }
  void close() noexcept;

 private:
  // Each caller is met on a thread of its own, so that a slow one holds up nobody.
  struct Greeter {
    std::thread thread;
    std::atomic<bool> has_ended{false};
  };

  hixlPeer_t meet(FrameStream stream, int rank, Time deadline);
  std::vector<std::shared_ptr<Connection>> connections();
  void serve() noexcept;
  void greet(FrameStream stream);
  void clear_away();

  Settings settings_;
  std::string token_;
  int device_;
  std::shared_ptr<Holdings> holdings_;
  Door door_;
  std::atomic<bool> is_closed_{false};
  std::once_flag closing_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Connection>> connections_;

  // These belong to the thread. They are the handles of ended connections.
  std::vector<hixlPeer_t> called_;
  std::deque<hixlPeer_t> callers_;
  std::list<Greeter> greeters_;
  std::thread thread_;
};

}  // namespace hccl::hixl
