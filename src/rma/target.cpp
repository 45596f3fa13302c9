#include "rma/target.h"

#include "base/serialize.h"

namespace hccl::rma {
namespace {

uint64_t end_of(const Extent& extent) {
  uint64_t end = 0;
  const bool overflows = __builtin_mul_overflow(extent.rows - 1, extent.stride, &end) ||
                         __builtin_add_overflow(end, extent.offset, &end) ||
                         __builtin_add_overflow(end, extent.row_bytes, &end);
  return overflows ? UINT64_MAX : end;
}

}  // namespace

// Rejects what no correct initiator sends. The limits bound the memory that a peer can make this process use.
void Target::validate(const Fragment& request) const {
  if (replies_.size() + awaiting_ack_.size() + sender_.backlog() > 4 * Fragment::kMaxInFlight) throw Malformed();
  if (request.header.kind == Kind::kInvalidate && request.extents.size() != 1) throw Malformed();
  if (!moves_data(request.header.kind)) return;
  size_t free_bytes = env_.config.fragment_bytes;
  for (const Extent& extent : request.extents) {
    if (extent.row_bytes == 0 || extent.rows == 0 || extent.rows > free_bytes / extent.row_bytes) throw Malformed();
    free_bytes -= extent.rows * extent.row_bytes;
  }
}

std::vector<RegionRef> Target::grant(const Fragment& request) const {
  const Kind kind = request.header.kind;
  const Access access = kind == Kind::kRead || kind == Kind::kCheckRead ? Access::kRead : Access::kWrite;
  std::vector<RegionRef> region_refs;
  region_refs.reserve(request.extents.size());
  for (const Extent& extent : request.extents) {
    region_refs.push_back(registry_.grant(extent.key, end_of(extent), access));
  }
  return region_refs;
}

SgList Target::sg_list_of(const Fragment& request, std::span<const RegionRef> region_refs) {
  std::vector<SgList::Rows> all;
  all.reserve(request.extents.size());
  for (const Extent& extent : request.extents) {
    SgList::Rows rows{nullptr, nullptr, extent.row_bytes, extent.rows, extent.stride};
    if (!region_refs.empty()) {
      rows.cached = region_cache_.find_or_add(region_refs[all.size()]);
      rows.start = rows.cached->region->memory.data() + extent.offset;
    }
    all.push_back(std::move(rows));
  }
  return {std::move(all), env_.slice_limits};
}

void Target::take_request(const Fragment& request) {
  validate(request);
  const Fragment::Header& header = request.header;
  const bool is_of_transfer = is_check(header.kind) || moves_data(header.kind);
  Reply reply{{.header = header}};
  reply.response.header.kind = Kind::kResponse;
  std::vector<RegionRef> region_refs;
  try {
    if (header.transfer == refused_transfer_) reject("an earlier part was refused");
    if (is_of_transfer) region_refs = grant(request);
    if (header.kind == Kind::kWrite && !request.text.empty()) {
      reply.deliver_note = callbacks_.admit_note(env_.peer, request.text);
    }
    if (header.kind == Kind::kRpc) reply.response.text = callbacks_.handle_rpc(request.text);
    if (header.kind == Kind::kInvalidate) reply.to_invalidate = request.extents.front().key;
  } catch (const Error& refusal) {
    region_refs.clear();
    if (is_of_transfer) refused_transfer_ = header.transfer;
    reply.response.header.result = static_cast<uint8_t>(refusal.code());
    reply.response.text = std::string_view(refusal.what()).substr(0, Fragment::kMaxTextBytes);
  }
  if (is_of_transfer) expects_more_ = header.has_more != 0 && header.transfer != refused_transfer_;
  is_read_ = header.kind == Kind::kRead;
  if (header.kind == Kind::kWrite) reply.pending_recv = receiver_.post_recv(request, sg_list_of(request, region_refs));
  if (header.kind == Kind::kRead && !region_refs.empty()) reply.sg_list = sg_list_of(request, region_refs);
  replies_.push_back(std::move(reply));
}

void Target::take_ack() {
  if (awaiting_ack_.empty()) throw Malformed();
  awaiting_ack_.pop_front();
}

// The application may exit as soon as it has a note, so the note is delivered only once the response is flushed.
void Target::send(Reply& reply) {
  if (reply.response.header.takes_references != 0 && sender_.attach_references(reply.response, reply.sg_list)) {
    awaiting_ack_.push_back(std::exchange(reply.sg_list, {}));
  }
  sender_.enqueue(std::move(reply.response), std::move(reply.sg_list), std::move(reply.deliver_note));
}

bool Target::advance() {
  const size_t before = replies_.size();
  while (!replies_.empty()) {
    Reply& reply = replies_.front();
    if (!receiver_.is_complete(reply.pending_recv.get()) ||
        (reply.to_invalidate && !receiver_.invalidate(*reply.to_invalidate))) {
      break;
    }
    send(reply);
    replies_.pop_front();
  }
  return replies_.size() != before;
}

}  // namespace hccl::rma
