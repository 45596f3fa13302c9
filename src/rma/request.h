#pragma once

#include <functional>

#include "rma/fragment.h"

namespace hccl::rma {

// Rows of equal length, in a local region and in the peer's.
struct Piece {
  size_t local_offset;
  size_t offset;
  size_t row_bytes;
  size_t rows = 1;
  size_t local_stride = 0;
  size_t stride = 0;
};

// The pieces between one pair of memory regions. Several may share pieces, as the layers of a KV cache do.
struct RegionTransfer {
  Kind kind;
  RegionRef local{};
  Key key = 0;
  size_t first_piece = 0;
  size_t pieces = 0;
  std::string text{};  // a note that follows the data, or an RPC's request
  // Runs on the worker's thread, once this segment and all before it have arrived.
  std::function<void(std::string_view response)> on_arrival{};
};

// A transfer to one peer. Its segments take effect in order.
struct Request {
  std::vector<Piece> pieces{};
  std::vector<RegionTransfer> segments{};
  // Runs once, with null for success. It must not throw.
  std::function<void(const Error* failure)> on_end{};
};

// Cuts a request into fragments.
class Fragmenter {
 public:
  struct Limits {
    size_t bytes;
    size_t extents;
  };

  struct LocalRows {
    const RegionRef* region_ref;
    size_t offset;
    size_t stride;
  };

  struct Output {
    Fragment fragment;
    std::vector<LocalRows> local{};  // for each extent that moves
    size_t bytes = 0;
    const RegionTransfer* ending_segment = nullptr;  // a segment that ends here, and has a text or a callback
  };

  Fragmenter(Request request, Limits limits);

  size_t total_bytes() const { return total_bytes_; }
  bool is_done() const { return segment_ == request_.segments.size(); }
  Kind next_kind() const { return request_.segments[segment_].kind; }
  Output next();

 private:
  void put_checks_first();
  // False if the fragment is full before the piece has ended.
  bool take(const RegionTransfer& segment, const Piece& piece, Output& output);

  Request request_;
  Limits limits_;
  size_t total_bytes_ = 0;
  size_t segment_ = 0;
  size_t piece_ = 0;
  size_t row_ = 0;
  size_t taken_of_row_ = 0;
};

}  // namespace hccl::rma
