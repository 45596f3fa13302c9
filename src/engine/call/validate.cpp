#include "engine/call/validate.h"

#include <algorithm>

namespace hccl::engine {
namespace {

class UnevenBuffer {
 public:
  UnevenBuffer(const std::byte* buffer, const char* name, Pieces pieces, DataType type, int rank)
      : buffer_(buffer), name_(name), pieces_(pieces), type_(type), rank_(rank) {}

  ByteRange piece(int index) const {
    if (!pieces_.offsets && index != rank_) return {};
    const size_t bytes = checked_bytes(pieces_.counts[index], info(type_).size);
    return ByteRange::of(buffer_, name_,
                         pieces_.offsets && bytes > 0 ? checked_bytes(pieces_.offsets[index], info(type_).size) : 0,
                         bytes);
  }

  // From the lowest byte of any piece to the highest.
  ByteRange hull(int ranks, bool& is_ascending) const {
    uintptr_t low = UINTPTR_MAX;
    uintptr_t high = 0;
    for (int index = 0; index < ranks; ++index) {
      const ByteRange range = piece(index);
      if (range.bytes == 0) continue;
      is_ascending &= range.start >= high;
      low = std::min(low, range.start);
      high = std::max(high, range.start + range.bytes);
    }
    return {low, high - std::min(low, high)};
  }

 private:
  const std::byte* buffer_;
  const char* name_;
  Pieces pieces_;
  DataType type_;
  int rank_;
};

}  // namespace

void reject_overlap() {
  reject("sendbuff and recvbuff overlap, but not as this call does in place; see hccl.h, or use separate buffers");
}

void check_uneven_buffers(Call& call, int rank, int ranks) {
  using enum Collective;
  const size_t sent_to_self = call.collective == kAllGatherV ? call.count : call.input_pieces.counts[rank];
  const size_t taken_from_self = call.collective == kReduceScatterV ? call.count : call.output_pieces.counts[rank];
  if (sent_to_self != taken_from_self) {
    reject("this rank's own piece has {} elements to send but {} to receive; make them equal", sent_to_self,
           taken_from_self);
  }
  call.count = std::max(*std::max_element(call.input_pieces.counts, call.input_pieces.counts + ranks),
                        *std::max_element(call.output_pieces.counts, call.output_pieces.counts + ranks));

  const UnevenBuffer input(call.input, "sendbuff", call.input_pieces, call.type, rank);
  const UnevenBuffer output(call.output, "recvbuff", call.output_pieces, call.type, rank);
  bool inputs_ascend = true;
  bool outputs_ascend = true;
  const bool hulls_overlap = input.hull(ranks, inputs_ascend).overlaps(output.hull(ranks, outputs_ascend));
  // Only unusual layouts pay for comparing all pairs.
  for (int written = 0; written < ranks && (hulls_overlap || !outputs_ascend); ++written) {
    const ByteRange target = output.piece(written);
    for (int other = 0; other < ranks && target.bytes > 0; ++other) {
      if (other != written && target.overlaps(output.piece(other))) {
        reject("the pieces of recvbuff for ranks {} and {} overlap; check the displacements", written, other);
      }
      if (!target.overlaps(input.piece(other))) continue;
      if (other != written || target.start != input.piece(other).start) reject_overlap();
      call.in_place = true;
    }
  }
}

platform::Axpby checked_axpby(const Call& call, const void* other, double alpha, double beta) {
  if (!info(call.type).is_float) reject("it needs a floating-point type, not {}", info(call.type).name);
  if (beta == 0) return {nullptr, alpha, beta};
  const platform::Axpby axpby{static_cast<const std::byte*>(other), alpha, beta};
  const size_t bytes = checked_bytes(call.count, info(call.type).size);
  const ByteRange output = ByteRange::of(call.output, "recvbuff", 0, bytes);
  if (ByteRange::of(axpby.other, "other", 0, bytes).overlaps(output) && axpby.other != call.output) {
    reject("other and recvbuff overlap; make them the same, or separate");
  }
  return axpby;
}

void check_no_overlap(const Call& send, const Call& receive) {
  const ByteRange read = ByteRange::of(send.input, "sendbuff", 0, checked_bytes(send.count, info(send.type).size));
  if (read.overlaps(
          ByteRange::of(receive.output, "recvbuff", 0, checked_bytes(receive.count, info(receive.type).size)))) {
    reject("sendbuff and recvbuff overlap; use separate buffers");
  }
}

}  // namespace hccl::engine
