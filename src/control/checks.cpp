#include "control/checks.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace hccl {
namespace {

using enum Collective;

// Beyond any address space, and far enough from overflow for sums of two.
constexpr size_t kMostBytes = size_t{1} << 60;

struct Range {
  uintptr_t start;
  size_t bytes;

  bool overlaps(Range other) const { return bytes > 0 && other.bytes > 0 && start < other.start + other.bytes && other.start < start + bytes; }
};

size_t bytes_of(size_t count, size_t times, DataType type) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, times * info(type).size, &bytes) || bytes > kMostBytes) {
    reject("a count or displacement of {} is too large; was it negative?", count);
  }
  return bytes;
}

Range range_of(const std::byte* buffer, const char* name, size_t offset_bytes, size_t bytes) {
  if (!buffer && bytes > 0) reject("{} is NULL", name);
  return {reinterpret_cast<uintptr_t>(buffer) + offset_bytes, bytes};
}

[[noreturn]] void reject_overlap() {
  reject("sendbuff and recvbuff overlap, but not as this call does in place; see hccl.h, or use separate buffers");
}

void check_even(Call& call, int rank, int ranks) {
  const Collective collective = call.collective;
  const bool is_root = rank == call.root;
  const bool reads = collective != kRecv && (is_root || (collective != kBroadcast && collective != kScatter));
  const bool writes = collective != kSend && (is_root || (collective != kReduce && collective != kGather));
  const bool input_is_whole = collective == kReduceScatter || collective == kScatter || collective == kAllToAll;
  const bool output_is_whole = collective == kAllGather || collective == kGather || collective == kAllToAll;

  const size_t whole = bytes_of(call.count, static_cast<size_t>(ranks), call.type);
  const size_t piece = call.count * info(call.type).size;
  const Range input = range_of(call.input, "sendbuff", 0, !reads ? 0 : input_is_whole ? whole : piece);
  const Range output = range_of(call.output, "recvbuff", 0, !writes ? 0 : output_is_whole ? whole : piece);
  if (!input.overlaps(output)) return;
  const size_t own = static_cast<size_t>(rank) * piece;
  call.in_place = input.start + (input_is_whole ? own : 0) == output.start + (output_is_whole ? own : 0);
  if (!call.in_place) reject_overlap();
}

class UnevenBuffer {
 public:
  UnevenBuffer(const std::byte* buffer, const char* name, Pieces pieces, DataType type, int rank)
      : buffer_(buffer), name_(name), pieces_(pieces), type_(type), rank_(rank) {}

  Range piece(int index) const {
    if (!pieces_.offsets && index != rank_) return {};
    const size_t bytes = bytes_of(pieces_.counts[index], 1, type_);
    return range_of(buffer_, name_, pieces_.offsets && bytes > 0 ? bytes_of(pieces_.offsets[index], 1, type_) : 0, bytes);
  }

  // From the lowest byte of any piece to the highest.
  Range hull(int ranks, bool& is_ascending) const {
    uintptr_t low = UINTPTR_MAX;
    uintptr_t high = 0;
    for (int index = 0; index < ranks; ++index) {
      const Range range = piece(index);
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

void check_uneven(Call& call, int rank, int ranks) {
  const size_t sent_to_self = call.collective == kAllGatherV ? call.count : call.input_pieces.counts[rank];
  const size_t taken_from_self = call.collective == kReduceScatterV ? call.count : call.output_pieces.counts[rank];
  if (sent_to_self != taken_from_self) {
    reject("this rank's own piece has {} elements to send but {} to receive; make them equal", sent_to_self, taken_from_self);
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
    const Range target = output.piece(written);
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

}  // namespace

void check_call(Call& call, int rank, int ranks) {
  if (call.root < 0 || call.root >= ranks) {
    reject("{} {} is not a rank; use 0 to {}", is_point_to_point(call.collective) ? "peer" : "root", call.root, ranks - 1);
  }
  if (is_bitwise(call.op) && info(call.type).is_float) reject("bitwise {} needs an integer type, not {}", name_of(call.op), info(call.type).name);
  if (is_uneven(call.collective)) {
    check_uneven(call, rank, ranks);
  } else {
    check_even(call, rank, ranks);
  }
}

void check_apart(const Call& send, const Call& receive) {
  const Range read = range_of(send.input, "sendbuff", 0, bytes_of(send.count, 1, send.type));
  if (read.overlaps(range_of(receive.output, "recvbuff", 0, bytes_of(receive.count, 1, receive.type)))) {
    reject("sendbuff and recvbuff overlap; use separate buffers");
  }
}

}  // namespace hccl
