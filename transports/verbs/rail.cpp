#include "verbs/rail.h"

#include <algorithm>
#include <cerrno>

#include "base/process.h"

namespace hccl::verbs {
namespace {

constexpr int kSendDepth = 128;
constexpr unsigned kRemoteAccess = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
constexpr uint16_t kPacketOfMtuZero = 128;  // IBV_MTU_256 is 1

ibv_ah_attr path_between(const Port& port, const PortOffer& theirs, const VerbsSettings& settings) {
  ibv_ah_attr path{};
  path.port_num = port.number;
  path.dlid = theirs.lid;
  path.sl = static_cast<uint8_t>(settings.service_level);
  const bool is_reached_by_lid = theirs.fabric == LinkLayer::kInfiniBand && !theirs.needs_global_route &&
                                 (port.attributes.flags & IBV_QPF_GRH_REQUIRED) == 0 &&
                                 port.address.gid.shares_prefix(theirs.gid, port.subnet_bits);
  if (is_reached_by_lid) return path;
  path.is_global = 1;
  path.grh.dgid = std::bit_cast<ibv_gid>(theirs.gid);
  path.grh.sgid_index = port.address.index;
  path.grh.hop_limit = UINT8_MAX;
  path.grh.traffic_class = static_cast<uint8_t>(settings.traffic_class);
  return path;
}

}  // namespace

Rail::Rail(const Port& port, ibv_comp_channel& channel, std::span<std::byte> rings)
    : port_(port),
      send_depth_(std::min({kSendDepth, port.hca->limits().max_qp_wr, port.hca->limits().max_cqe - kReceiveDepth})),
      first_packet_(static_cast<uint32_t>(random_word() >> 40)) {
  const Hca& hca = *port.hca;
  const auto require = [&](const auto& made, std::string_view action) {
    const int error_number = errno;
    if (!made) throw pinning_error(fmt::format("{} of a link on {}", action, port.name), rings.size(), error_number);
  };
  rings_.reset(library().reg_mr(hca.domain(), rings.data(), rings.size(), IBV_ACCESS_LOCAL_WRITE | kRemoteAccess));
  require(rings_, "register the buffers");
  completions_.reset(library().create_cq(hca.context(), send_depth_ + kReceiveDepth, this, &channel, 0));
  require(completions_, "create the completion queue");
  create_queue_pair();
  require(queue_pair_, "create the queue pair");

  ibv_qp_attr start{};
  start.qp_state = IBV_QPS_INIT;
  start.port_num = port.number;
  start.qp_access_flags = kRemoteAccess;
  change_state(start, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "prepare " + port.name);
  post_receives();
}

// A device tells how much it can inline only by refusing more.
void Rail::create_queue_pair() {
  for (const uint32_t inline_bytes : {220U, 96U, 32U, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = completions_.get();
    wanted.recv_cq = completions_.get();
    wanted.cap = {static_cast<uint32_t>(send_depth_), kReceiveDepth, 1, 1, inline_bytes};
    wanted.qp_type = IBV_QPT_RC;
    queue_pair_.reset(library().create_qp(port_.hca->domain(), &wanted));
    max_inline_bytes_ = inline_bytes;
    if (queue_pair_) return;
  }
}

void Rail::change_state(ibv_qp_attr attributes, int mask, std::string_view action) {
  if (const int error = library().modify_qp(queue_pair_.get(), &attributes, IBV_QP_STATE | mask)) {
    throw system_error(action, error);
  }
}

PortOffer Rail::offer() const {
  return {.gid = port_.address.gid,
          .queue_pair = queue_pair_->qp_num,
          .first_packet = first_packet_,
          .ring_key = rings_->rkey,
          .max_transfer_bytes = port_.attributes.max_msg_sz,
          .megabits = port_.megabits(),
          .lid = port_.attributes.lid,
          .packet_bytes = static_cast<uint16_t>(kPacketOfMtuZero << port_.attributes.active_mtu),
          .fabric = port_.address.fabric,
          .subnet_bits = port_.subnet_bits,
          .is_near = port_.is_near,
          .needs_global_route = (port_.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0};
}

void Rail::connect(const Offer& peer, const PortOffer& theirs, const VerbsSettings& settings) {
  const PortOffer ours = offer();
  peers_ring_ = peer.ring_address;
  peers_ring_key_ = theirs.ring_key;
  max_transfer_bytes_ = std::min(ours.max_transfer_bytes, theirs.max_transfer_bytes);
  megabits_ = std::min(ours.megabits, theirs.megabits);
  // It holds a window of messages with their headers, the credits and acknowledgements for the peer's messages, and one
  // zero-copy read.
  backlog_.resize((kWindow + 1) * (divide_up(peer.max_message_bytes, max_transfer_bytes_) + 4));
  bytes_up_to_.resize(backlog_.size() + static_cast<size_t>(send_depth_) + 1);

  const std::string action = fmt::format("connect {} at {} to {}", port_.name, ours.gid.text(), theirs.gid.text());
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_RTR;
  state.ah_attr = path_between(port_, theirs, settings);
  state.path_mtu = static_cast<ibv_mtu>(std::countr_zero(std::min(ours.packet_bytes, theirs.packet_bytes)) -
                                        std::countr_zero(kPacketOfMtuZero));
  state.dest_qp_num = theirs.queue_pair;
  state.rq_psn = theirs.first_packet;
  state.max_dest_rd_atomic = 1;  // a link reads one zero-copy message at a time
  state.min_rnr_timer = 12;      // 0.64 ms
  change_state(
      state,
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
      action);
  state.qp_state = IBV_QPS_RTS;
  state.sq_psn = first_packet_;
  state.timeout = static_cast<uint8_t>(settings.timeout_exponent);
  state.retry_cnt = static_cast<uint8_t>(settings.retries);
  state.rnr_retry = 7;  // for ever
  state.max_rd_atomic = 1;
  change_state(state, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
               action);
}

Rail::Ticket Rail::write(Memory from, size_t offset_in_ring, std::optional<ImmData> imm_data) noexcept {
  has_moved_ = true;
  last_wanted_ = enqueue({imm_data ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, from.as_element(),
                          peers_ring_ + offset_in_ring, peers_ring_key_, imm_data.value_or(ImmData())});
  return last_wanted_;
}

Rail::Ticket Rail::read(Memory into, uint64_t address, uint32_t key) noexcept {
  has_moved_ = true;
  last_wanted_ = enqueue({IBV_WR_RDMA_READ, into.as_element(), address, key, {}});
  return last_wanted_;
}

Rail::Ticket Rail::enqueue(Request rest) noexcept {
  const auto append = [&](const Request& request) {
    if (queued_ - posted_ == backlog_.size()) close("the peer sends more than it has credit for");
    const uint64_t bytes = bytes_up_to_[queued_ % bytes_up_to_.size()] + request.local.length;
    backlog_[queued_ % backlog_.size()] = request;
    ++queued_;
    bytes_up_to_[queued_ % bytes_up_to_.size()] = bytes;
  };
  while (rest.local.length > max_transfer_bytes_) {
    Request piece = rest;
    if (piece.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) piece.opcode = IBV_WR_RDMA_WRITE;
    piece.local.length = max_transfer_bytes_;
    append(piece);
    rest.local.addr += max_transfer_bytes_;
    rest.local.length -= max_transfer_bytes_;
    rest.address += max_transfer_bytes_;
  }
  append(rest);
  return queued_;
}

void Rail::flush() noexcept {
  constexpr size_t kBatch = 16;
  while (!failure_) {
    const size_t count =
        std::min({kBatch, queued_ - posted_, static_cast<size_t>(send_depth_) - (posted_ - completed_)});
    if (count == 0) return;
    std::array<ibv_send_wr, kBatch> batch;
    for (size_t index = 0; index < count; ++index) {
      Request& request = backlog_[posted_ % backlog_.size()];
      ++posted_;
      ibv_send_wr& work = batch[index];
      work = {};
      work.wr_id = posted_;
      work.next = index + 1 < count ? &batch[index + 1] : nullptr;
      work.sg_list = &request.local;
      work.num_sge = request.local.length > 0 ? 1 : 0;
      work.opcode = request.opcode;
      work.imm_data = std::bit_cast<uint32_t>(request.imm_data);
      work.wr.rdma = {request.address, request.key};
      // A peer may leave once it has a message, and never acknowledge what follows it in the batch.
      if (!work.next || request.opcode != IBV_WR_RDMA_WRITE) work.send_flags |= IBV_SEND_SIGNALED;
      const bool is_short_write = request.opcode != IBV_WR_RDMA_READ && request.local.length <= max_inline_bytes_;
      if (is_short_write && work.num_sge > 0) work.send_flags |= IBV_SEND_INLINE;
    }
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(queue_pair_.get(), batch.data(), &refused) != 0) close("the device refused a request");
  }
}

void Rail::post_receives() noexcept {
  for (; missing_receives_ >= kReceiveBatch && !failure_; missing_receives_ -= kReceiveBatch) {
    std::array<ibv_recv_wr, kReceiveBatch> batch{};
    for (size_t index = 1; index < batch.size(); ++index) batch[index - 1].next = &batch[index];
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(queue_pair_.get(), batch.data(), &refused) != 0) close("the device refused a receive");
  }
}

platform::RailWeights::Sample Rail::sample() const {
  const uint64_t delivered = bytes_up_to_[completed_ % bytes_up_to_.size()];
  const uint64_t waiting = bytes_up_to_[queued_ % bytes_up_to_.size()] - delivered;
  return {delivered, waiting >= kMaxPacketBytes && !failure_ ? waiting : 0};
}

bool Rail::is_quiescent() noexcept {
  const bool has_moved = has_moved_;
  has_moved_ = false;
  return !has_moved && (has_completed(last_wanted_) || failure_);
}

// The peer's NIC answers an empty write without its process, so a late or stopped peer passes.
void Rail::keepalive(Time now, Duration timeout) noexcept {
  if (is_idle()) {
    enqueue({IBV_WR_RDMA_WRITE, {}, peers_ring_, peers_ring_key_, {}});
    flush();
  }
  if (keepalive_completed_ != completed_) keepalive_since_ = now;
  keepalive_completed_ = completed_;
  if (now - keepalive_since_ > timeout) close("no answer");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the library has been loaded by now
void Rail::close(const char* reason) noexcept {
  if (failure_) return;
  failure_ = reason;
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  library().modify_qp(queue_pair_.get(), &state, IBV_QP_STATE);
}

void Rail::arm() noexcept {
  if (!is_armed_) is_armed_ = ibv_req_notify_cq(completions_.get(), 0) == 0;
}

}  // namespace hccl::verbs
