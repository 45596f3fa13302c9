#include "rma/initiator.h"

#include <cassert>

#include "base/serialize.h"

namespace hccl::rma {

bool RequestState::is_rpc() const {
  return !fragmenter.is_done() && (fragmenter.next_kind() == Kind::kRpc || fragmenter.next_kind() == Kind::kInvalidate);
}

void RequestState::end(const Error* error) noexcept {
  const auto callback = std::exchange(on_end, {});
  if (callback) callback(error);
}

void Initiator::add(std::shared_ptr<RequestState> request_state) {
  request_state->number = ++last_number_;
  (request_state->is_rpc() ? rpcs_ : transfers_).push_back(std::move(request_state));
}

// A write waits for earlier reads: until one completes, the target may still send its data from the memory to be
// written.
bool Initiator::may_launch(Kind kind) const {
  if (in_flight_.size() == Fragment::kMaxInFlight) return false;
  if (!moves_data(kind)) return true;
  return bytes_in_flight_ < env_.config.pipeline_bytes && (kind == Kind::kRead || reads_in_flight_ == 0);
}

SgList Initiator::sg_list_of(const Fragmenter::Output& output) {
  std::vector<SgList::Rows> rows;
  rows.reserve(output.local.size());
  for (const Fragmenter::LocalRows& local : output.local) {
    const Extent& extent = output.fragment.extents[rows.size()];
    const RegionRef& region_ref = *local.region_ref;
    rows.push_back({region_cache_.find_or_add(region_ref), region_ref->memory.data() + local.offset, extent.row_bytes,
                    extent.rows, local.stride});
  }
  return {std::move(rows), env_.slice_limits};
}

void Initiator::launch(const std::shared_ptr<RequestState>& request_state) {
  assert(in_flight_.size() < Fragment::kMaxInFlight);
  Fragmenter::Output output = request_state->fragmenter.next();
  SgList sg_list = sg_list_of(output);
  Fragment::Header& header = output.fragment.header;
  header.transfer = request_state->number;
  header.has_more = request_state->fragmenter.is_done() ? 0 : 1;
  header.is_bulk = request_state->fragmenter.total_bytes() >= env_.min_bulk_bytes ? 1 : 0;
  header.takes_references = std::ranges::all_of(sg_list.rows(), &SgList::Rows::is_on_device) ? 1 : 0;

  InFlight& in_flight =
      in_flight_.emplace_back(InFlight{request_state, header.kind, output.bytes, output.ending_segment});
  ++request_state->fragments_in_flight;
  bytes_in_flight_ += output.bytes;
  if (header.kind == Kind::kRead) ++reads_in_flight_;
  const auto is_on_device = [](const Extent& extent) { return (extent.key & kDeviceBit) != 0; };
  if (header.kind == Kind::kRead || (std::ranges::all_of(output.fragment.extents, is_on_device) &&
                                     sender_.attach_references(output.fragment, sg_list))) {
    std::swap(in_flight.sg_list, sg_list);
  }
  sender_.enqueue(std::move(output.fragment), std::move(sg_list));
}

bool Initiator::launch_from(RequestQueue& queue) {
  bool moved = false;
  while (!queue.empty()) {
    RequestState& request_state = *queue.front();
    if (request_state.refusal || request_state.fragmenter.is_done()) {
      request_state.is_queued = false;
      end_if_over(request_state);
      queue.pop_front();
    } else if (may_launch(request_state.fragmenter.next_kind())) {
      launch(queue.front());
    } else {
      break;
    }
    moved = true;
  }
  return moved;
}

void Initiator::take_response(const Fragment& response) {
  if (responses_ == in_flight_.size()) throw Malformed();
  InFlight& in_flight = in_flight_[responses_];
  ++responses_;
  if (response.header.transfer != in_flight.request_state->number) throw Malformed();
  if (response.header.result == hcclSuccess) {
    in_flight.response = response.text;
    if (in_flight.kind == Kind::kRead) {
      in_flight.pending_recv = receiver_.post_recv(response, std::exchange(in_flight.sg_list, {}));
    }
    return;
  }
  in_flight.ending_segment = nullptr;
  if (in_flight.request_state->refusal) return;
  in_flight.request_state->refusal = Error(static_cast<hcclResult_t>(response.header.result), "{} has refused: {}",
                                           callbacks_.describe(env_.peer), response.text);
}

bool Initiator::reap_completed() {
  assert(responses_ <= in_flight_.size());
  const size_t before = responses_;
  for (; responses_ > 0 && receiver_.is_complete(in_flight_.front().pending_recv.get()); --responses_) {
    const InFlight& in_flight = in_flight_.front();
    assert(in_flight.bytes <= bytes_in_flight_ && in_flight.request_state->fragments_in_flight > 0);
    if (in_flight.pending_recv && in_flight.pending_recv->is_by_reference) {
      sender_.enqueue({.header = {.kind = Kind::kAck}});
    }
    if (in_flight.ending_segment && in_flight.ending_segment->on_arrival) {
      in_flight.ending_segment->on_arrival(in_flight.response);
    }
    bytes_in_flight_ -= in_flight.bytes;
    if (in_flight.kind == Kind::kRead) --reads_in_flight_;
    --in_flight.request_state->fragments_in_flight;
    end_if_over(*in_flight.request_state);
    in_flight_.pop_front();
  }
  return responses_ != before;
}

void Initiator::end_if_over(RequestState& request_state) {
  if (!request_state.is_queued && request_state.fragments_in_flight == 0) {
    request_state.end(request_state.refusal ? &*request_state.refusal : nullptr);
  }
}

bool Initiator::advance() {
  bool moved = reap_completed();
  moved |= launch_from(rpcs_);
  return launch_from(transfers_) || moved;
}

void Initiator::fail_all(const Error& error) noexcept {
  for (const InFlight& in_flight : in_flight_) in_flight.request_state->end(&error);
  for (const RequestQueue* queue : {&transfers_, &rpcs_}) {
    for (const auto& request_state : *queue) request_state->end(&error);
  }
}

}  // namespace hccl::rma
