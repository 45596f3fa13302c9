// Matrix products whose communication hides behind their arithmetic, on OpenBLAS. All matrices are row-major.
#pragma once

#include <cblas.h>
#include <hccl.h>

#include <vector>

// The same `right` multiplies whichever rows of `left` a tile names.
struct Product {
  const float* left;   // rows by `inner`
  const float* right;  // `inner` by `columns`
  float* result;       // rows by `columns`
  size_t inner;
  size_t columns;

  void multiply(size_t first_row, size_t rows) const {
    const auto k = static_cast<int>(inner);
    const auto n = static_cast<int>(columns);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, static_cast<int>(rows), n, k, 1, left + first_row * inner, k,
                right, n, 0, result + first_row * columns, n);
  }

  static int produce_result(size_t offset, size_t count, void* data) {
    const auto& product = *static_cast<const Product*>(data);
    product.multiply(offset / product.columns, count / product.columns);
    return 0;
  }

  static int consume_left(size_t offset, size_t count, void* data) {
    const auto& product = *static_cast<const Product*>(data);
    product.multiply(offset / product.inner, count / product.inner);
    return 0;
  }
};

// Each product packs `right` anew, so tiles should be few. Only the last one's communication shows, so it should be
// short.
inline std::vector<size_t> shrinking_tiles(size_t rows, size_t width) {
  std::vector<size_t> counts;
  for (int tile = 0; tile < 4; ++tile) {
    counts.push_back(rows / 2 * width);
    rows -= rows / 2;
  }
  counts.push_back(rows * width);
  return counts;
}

// `result` becomes the sum of all ranks' products.
inline hcclResult_t matmul_all_reduce(Product product, size_t rows, hcclComm_t comm) {
  const std::vector<size_t> tiles = shrinking_tiles(rows, product.columns);
  return hcclAllReduceTiled(product.result, product.result, tiles.data(), static_cast<int>(tiles.size()), hcclFloat32,
                            hcclSum, Product::produce_result, &product, comm);
}

// `share` gets this rank's rows of that sum.
inline hcclResult_t matmul_reduce_scatter(Product product, float* share, size_t rows_of_a_rank, hcclComm_t comm) {
  const std::vector<size_t> tiles = shrinking_tiles(rows_of_a_rank, product.columns);
  return hcclReduceScatterTiled(product.result, share, tiles.data(), static_cast<int>(tiles.size()), hcclFloat32,
                                hcclSum, Product::produce_result, &product, comm);
}

// `gathered`, which is the product's `left`, gets all ranks' `share`. Here the first tile is the one that may show.
inline hcclResult_t all_gather_matmul(const float* share, float* gathered, Product product, size_t rows_of_a_rank,
                                      hcclComm_t comm) {
  const std::vector<size_t> halving = shrinking_tiles(rows_of_a_rank, product.inner);
  const std::vector<size_t> tiles(halving.rbegin(), halving.rend());
  return hcclAllGatherTiled(share, gathered, tiles.data(), static_cast<int>(tiles.size()), hcclFloat32,
                            Product::consume_left, &product, comm);
}
