#include "rma/request.h"

#include <algorithm>
#include <cassert>

namespace hccl::rma {
namespace {

bool ends_fragment(const RegionTransfer& segment) { return !segment.text.empty() || segment.on_arrival; }

std::span<const Piece> pieces_of(const Request& request, const RegionTransfer& segment) {
  return std::span(request.pieces).subspan(segment.first_piece, segment.pieces);
}

}  // namespace

Fragmenter::Fragmenter(Request request, Limits limits) : request_(std::move(request)), limits_(limits) {
  size_t extents = 0;
  for (const RegionTransfer& segment : request_.segments) {
    for (const Piece& piece : pieces_of(request_, segment)) total_bytes_ += piece.rows * piece.row_bytes;
    extents += segment.pieces;
  }
  const bool is_one_fragment = total_bytes_ <= limits_.bytes && extents <= limits_.extents &&
                               std::ranges::count_if(request_.segments, ends_fragment) < 2;
  if (!is_one_fragment) put_checks_first();
}

// Adds one check for each key and direction, which reaches as far as the farthest piece.
void Fragmenter::put_checks_first() {
  std::map<std::pair<Kind, Key>, size_t> ends;
  for (const RegionTransfer& segment : request_.segments) {
    if (segment.pieces == 0) continue;
    size_t& end = ends[{segment.kind == Kind::kRead ? Kind::kCheckRead : Kind::kCheckWrite, segment.key}];
    for (const Piece& piece : pieces_of(request_, segment)) {
      end = std::max(end, piece.offset + (piece.rows - 1) * piece.stride + piece.row_bytes);
    }
  }
  std::vector<RegionTransfer> checks;
  for (const auto& [what, end] : ends) {
    checks.push_back({what.first, nullptr, what.second, request_.pieces.size(), 1});
    request_.pieces.push_back({0, 0, end});
  }
  request_.segments.insert(request_.segments.begin(), checks.begin(), checks.end());
}

bool Fragmenter::take(const RegionTransfer& segment, const Piece& piece, Output& output) {
  std::vector<Extent>& extents = output.fragment.extents;
  while (row_ < piece.rows) {
    if (extents.size() == limits_.extents) return false;
    if (!moves_data(segment.kind)) {
      extents.push_back({segment.key, 0, piece.row_bytes, 1, 0});
      ++row_;
      continue;
    }
    const size_t free_bytes = limits_.bytes - output.bytes;
    const size_t left = piece.row_bytes - taken_of_row_;
    if (left > free_bytes && output.bytes > 0) return false;
    const size_t row_bytes = std::min(left, free_bytes);
    const size_t rows = row_bytes == piece.row_bytes ? std::min(piece.rows - row_, free_bytes / row_bytes) : 1;
    extents.push_back({segment.key, piece.offset + row_ * piece.stride + taken_of_row_, row_bytes, rows, piece.stride});
    output.local.push_back(
        {&segment.local, piece.local_offset + row_ * piece.local_stride + taken_of_row_, piece.local_stride});
    output.bytes += rows * row_bytes;
    assert(output.bytes <= limits_.bytes);
    taken_of_row_ = (taken_of_row_ + row_bytes) % piece.row_bytes;
    if (taken_of_row_ == 0) row_ += rows;
  }
  row_ = 0;
  return true;
}

Fragmenter::Output Fragmenter::next() {
  assert(!is_done());
  Output output{{.header = {.kind = next_kind()}}};
  while (!is_done() && next_kind() == output.fragment.header.kind && !output.ending_segment) {
    const RegionTransfer& segment = request_.segments[segment_];
    for (; piece_ < segment.pieces; ++piece_) {
      if (!take(segment, request_.pieces[segment.first_piece + piece_], output)) return output;
    }
    piece_ = 0;
    ++segment_;
    if (ends_fragment(segment)) output.ending_segment = &segment;
    output.fragment.text = segment.text;
  }
  return output;
}

}  // namespace hccl::rma
