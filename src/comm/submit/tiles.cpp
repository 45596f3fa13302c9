#include "comm/submit/tiles.h"

#include <cstring>

#include "comm/submit/enqueue.h"
#include "engine/async/retained_buffers.h"

namespace hccl::comm {
namespace {

// Each tile is a call of its own on a private stream. A tile of a ReduceScatter or an AllGather lies in every rank's
// piece, so it runs as a ReduceScatterV or an AllGatherV.
class TiledCall {
 public:
  TiledCall(engine::CommState& comm_state, const engine::Call& whole, const Tiling& tiling)
      : comm_state_(comm_state), whole_(whole), tiling_(tiling), width_(info(whole.type).size) {}

  void run() {
    try {
      if (whole_.collective == Collective::kAllGather) {
        gather_and_consume();
      } else {
        produce_and_reduce();
      }
    } catch (...) {
      comm_state_.resources().health_monitor.fail(current_error());  // the other ranks wait for the remaining tiles
      process_local<engine::ProgressEngine>().synchronize_ignoring_failure(*stream_);
      throw current_error().as_fatal();
    }
  }

 private:
  size_t rank() const { return static_cast<size_t>(comm_state_.resources().rank); }
  size_t pieces() const {
    return whole_.collective == Collective::kAllReduce ? 1 : static_cast<size_t>(comm_state_.ranks());
  }

  void call_function(size_t offset, size_t count) const {
    const int result = count == 0 ? 0 : tiling_.function(offset, count, tiling_.data);
    if (result != 0) {
      throw Error(hcclSystemError, "the tile function gave {} for the {} elements from {}", result, count, offset);
    }
  }

  void await(const engine::Event& event) const {
    engine::CommState* const comm_state = &comm_state_;
    engine::await_end(event, {&comm_state, 1});
  }

  engine::Event start_tile(size_t first, size_t count) {
    const std::vector<size_t> counts(pieces(), count);
    std::vector<size_t> offsets;
    for (size_t piece = 0; piece < pieces(); ++piece) offsets.push_back(piece * whole_.count + first);
    engine::Call tile = whole_;
    tile.count = count;
    if (whole_.collective == Collective::kReduceScatter) {
      tile.collective = Collective::kReduceScatterV;
      tile.input_pieces = {counts.data(), offsets.data()};
      tile.output_pieces = {counts.data()};
    } else if (whole_.collective == Collective::kAllGather) {
      tile.collective = Collective::kAllGatherV;
      tile.input_pieces = {counts.data()};
      tile.output_pieces = {counts.data(), offsets.data()};
    }
    if (!tile.input_pieces.offsets) tile.input += first * width_;
    if (!tile.output_pieces.offsets) tile.output += first * width_;
    engine::Batch batch;
    batch.add(comm_state_, tile);
    return engine::run_batch(batch, {&stream_, 1}, false);
  }

  void produce_and_reduce() {
    engine::Event end;
    for (size_t first = 0; const size_t count : tiling_.counts) {
      for (size_t piece = 0; piece < pieces(); ++piece) call_function(piece * whole_.count + first, count);
      end = start_tile(first, count);
      first += count;
    }
    await(end);
  }

  void gather_and_consume() {
    std::byte* const own = whole_.output + rank() * whole_.count * width_;
    if (!whole_.in_place && whole_.count > 0) std::memcpy(own, whole_.input, whole_.count * width_);
    whole_.input = own;
    whole_.in_place = true;
    std::vector<engine::Event> ends;
    for (size_t first = 0; const size_t count : tiling_.counts) {
      ends.push_back(start_tile(first, count));
      first += count;
    }

    call_function(rank() * whole_.count, whole_.count);
    for (size_t tile = 0, first = 0; tile < ends.size(); ++tile) {
      await(ends[tile]);
      for (size_t piece = 0; piece < pieces(); ++piece) {
        if (piece != rank()) call_function(piece * whole_.count + first, tiling_.counts[tile]);
      }
      first += tiling_.counts[tile];
    }
  }

  engine::CommState& comm_state_;
  engine::Call whole_;
  const Tiling& tiling_;
  size_t width_;
  std::shared_ptr<engine::Stream> stream_ = std::make_shared<engine::Stream>();
};

}  // namespace

void run_tiled(hcclComm_t handle, engine::Call whole, hcclRedOp_t op, const Tiling& tiling) {
  using enum Collective;
  CallGroup::refuse_if_open();
  engine::ProgressEngine::refuse_wait_in_callback();
  for (const size_t count : tiling.counts) {
    whole.count = engine::checked_bytes(whole.count + engine::checked_bytes(count, 1), 1);
  }
  const CommLock comm_lock(handle);
  engine::CommState& comm_state = whole.collective == kAllReduce       ? prepare<kAllReduce>(*comm_lock, whole, op)
                                  : whole.collective == kReduceScatter ? prepare<kReduceScatter>(*comm_lock, whole, op)
                                                                       : prepare<kAllGather>(*comm_lock, whole, op);
  if (comm_state.on_device()) {
    throw Error(hcclInvalidUsage, "tiles are for host memory; on a device, put each tile's call on a second stream");
  }
  const engine::RetainedBuffers retained(comm_state, whole);
  TiledCall(comm_state, whole, tiling).run();
}

}  // namespace hccl::comm
