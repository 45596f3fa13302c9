#pragma once

#include "rma/receiver.h"
#include "rma/request.h"
#include "rma/sender.h"

namespace hccl::rma {

// A request, from its submission to its end.
struct RequestState {
  RequestState(Request request, Fragmenter::Limits limits) : fragmenter(std::move(request), limits) {}

  bool is_rpc() const;
  // Only the first call counts.
  void end(const Error* error) noexcept;

  Fragmenter fragmenter;
  decltype(Request::on_end) on_end;
  uint64_t number = 0;
  size_t fragments_in_flight = 0;
  bool is_queued = true;
  std::optional<Error> refusal;
};
using RequestQueue = std::deque<std::shared_ptr<RequestState>>;

// The half of a PeerConnection that makes requests. It fragments them, applies flow control, and matches responses to
// fragments by their order.
class Initiator {
 public:
  Initiator(const ConnectionEnv& env, const WorkerCallbacks& callbacks, RegionCache& region_cache, Sender& sender,
            Receiver& receiver)
      : env_(env), callbacks_(callbacks), region_cache_(region_cache), sender_(sender), receiver_(receiver) {}

  void add(std::shared_ptr<RequestState> request_state);
  void take_response(const Fragment& response);
  bool advance();
  bool is_idle() const { return in_flight_.empty() && transfers_.empty() && rpcs_.empty(); }
  size_t bytes_being_written() const { return reads_in_flight_ == 0 ? bytes_in_flight_ : 0; }
  void fail_all(const Error& error) noexcept;

 private:
  // A fragment that the Sender has been given, and that has not completed.
  struct InFlight {
    std::shared_ptr<RequestState> request_state;
    Kind kind;
    size_t bytes;
    const RegionTransfer* ending_segment;
    SgList sg_list{};  // where a read goes, or what a write refers to
    std::shared_ptr<const Receiver::PendingRecv> pending_recv{};
    std::string response{};
  };

  bool may_launch(Kind kind) const;
  SgList sg_list_of(const Fragmenter::Output& output);
  void launch(const std::shared_ptr<RequestState>& request_state);
  bool launch_from(RequestQueue& queue);
  bool reap_completed();
  static void end_if_over(RequestState& request_state);

  const ConnectionEnv& env_;
  const WorkerCallbacks& callbacks_;
  RegionCache& region_cache_;
  Sender& sender_;
  Receiver& receiver_;
  RequestQueue transfers_;
  RequestQueue rpcs_;  // RPCs and invalidations, which may overtake transfers
  std::deque<InFlight> in_flight_;
  size_t responses_ = 0;  // how many of `in_flight_`, from the front, have their response
  size_t bytes_in_flight_ = 0;
  size_t reads_in_flight_ = 0;
  uint64_t last_number_ = 0;
};

}  // namespace hccl::rma
