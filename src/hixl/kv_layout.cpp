#include "hixl/kv_layout.h"

#include <algorithm>
#include <utility>

#include "engine/call/validate.h"

namespace hccl::hixl {
namespace {

using rma::Piece;

size_t checked_field(const char* name, int value, int min_value, int max_value) {
  if (value < min_value || value > max_value) {
    reject("layout.{} is {}; it must be from {} to {}", name, value, min_value, max_value);
  }
  return static_cast<size_t>(value);
}

// Rows that follow each other at both ends become one, and so do such pieces.
void append(std::vector<Piece>& pieces, Piece piece) {
  if (piece.local_stride == piece.row_bytes && piece.stride == piece.row_bytes) {
    piece.row_bytes *= piece.rows;
    piece.rows = 1;
  }
  Piece* const last = pieces.empty() ? nullptr : &pieces.back();
  if (last && last->rows == 1 && piece.rows == 1 && last->offset + last->row_bytes == piece.offset &&
      last->local_offset + last->row_bytes == piece.local_offset) {
    last->row_bytes += piece.row_bytes;
  } else {
    pieces.push_back(piece);
  }
}

}  // namespace

KvLayout::KvLayout(const hixlKvLayout_t& given) : fields_(given) {
  constexpr int kMaxDimension = 1 << 16;
  checked_field("layers", given.layers, 1, kMaxDimension);
  checked_field("buffersPerLayer", given.buffersPerLayer, 1, 2);
  checked_field("firstHead", given.firstHead, 0, kMaxDimension);
  checked_field("order", given.order, hixlKvTokenMajor, hixlKvHeadMajor);
  checked_field("reserved", given.reserved, 0, 0);
  if (given.blocks == 0 || given.blockTokens == 0) reject("layout.blocks and layout.blockTokens must be 1 or more");
  head_bytes_ =
      checked_field("headSize", given.headSize, 1, kMaxDimension) * info(engine::to_type(given.datatype)).size;
  block_bytes_ =
      engine::checked_bytes(given.blockTokens, checked_field("heads", given.heads, 1, kMaxDimension) * head_bytes_);
  if (given.blockStride == 0) fields_.blockStride = block_bytes_;
  if (fields_.blockStride < block_bytes_) {
    reject("layout.blockStride is {}, but a block has {} bytes", given.blockStride, block_bytes_);
  }
  engine::checked_bytes(given.blocks, fields_.blockStride);
}

void KvLayout::check_fits(const KvLayout& theirs) const {
  const auto compare = [](const char* what, auto here, auto there) {
    if (here != there) reject("the caches differ in {}: {} here and {} there", what, here, there);
  };
  compare("layers", fields_.layers, theirs.fields_.layers);
  compare("buffersPerLayer", fields_.buffersPerLayer, theirs.fields_.buffersPerLayer);
  compare("headSize", fields_.headSize, theirs.fields_.headSize);
  compare("datatype", info(engine::to_type(fields_.datatype)).name,
          info(engine::to_type(theirs.fields_.datatype)).name);
}

void KvLayout::check_blocks(std::span<const int> blocks, Tokens tokens, bool is_written, std::string_view name) const {
  const size_t first = tokens.first / fields_.blockTokens;
  const size_t end = (tokens.first + tokens.count - 1) / fields_.blockTokens + 1;
  if (end > blocks.size()) {
    reject("{} tokens need {} blocks of {}, but {} has {}", tokens.first + tokens.count, end, fields_.blockTokens, name,
           blocks.size());
  }
  for (size_t index = first; index < end; ++index) {
    if (blocks[index] < 0 || static_cast<size_t>(blocks[index]) >= fields_.blocks) {
      reject("{}[{}] is {}, but that cache has blocks 0 to {}", name, index, blocks[index], fields_.blocks - 1);
    }
  }
  if (!is_written) return;
  std::vector<int> sorted(&blocks[first], blocks.data() + end);
  std::ranges::sort(sorted);
  const auto twice = std::ranges::adjacent_find(sorted);
  if (twice != sorted.end()) reject("{} has block {} twice, so some tokens would overwrite others", name, *twice);
}

size_t KvLayout::offset_of(std::span<const int> blocks, size_t token, int head) const {
  return static_cast<size_t>(blocks[token / fields_.blockTokens]) * fields_.blockStride +
         token % fields_.blockTokens * token_stride() + static_cast<size_t>(head - fields_.firstHead) * head_stride();
}

std::vector<Piece> KvLayout::pieces(Placed local, Placed remote, Tokens tokens, IndexRange heads) {
  const KvLayout& here = local.layout;
  const KvLayout& there = remote.layout;
  const auto head_count = static_cast<size_t>(heads.end - heads.first);
  std::vector<Piece> pieces;
  for (size_t token = tokens.first, end = token + tokens.count; token < end;) {
    const auto left_in_block = [&](const KvLayout& one) {
      return one.fields_.blockTokens - token % one.fields_.blockTokens;
    };
    const size_t count = std::min({end - token, left_in_block(here), left_in_block(there)});
    const auto add = [&](int head, size_t heads_in_row, size_t rows, size_t (KvLayout::*stride)() const) {
      append(pieces, {here.offset_of(local.blocks, token, head), there.offset_of(remote.blocks, token, head),
                      heads_in_row * here.head_bytes_, rows, (here.*stride)(), (there.*stride)()});
    };
    if (here.is_token_major() != there.is_token_major()) {
      for (int head = heads.first; head < heads.end; ++head) add(head, 1, count, &KvLayout::token_stride);
    } else if (here.is_token_major()) {
      add(heads.first, head_count, count, &KvLayout::token_stride);
    } else {
      add(heads.first, count, head_count, &KvLayout::head_stride);
    }
    token += count;
  }
  return pieces;
}

}  // namespace hccl::hixl
