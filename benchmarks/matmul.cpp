// Under any launcher: how much of a row-parallel linear layer's AllReduce hides behind its product.
// usage: matmul [INPUTS [HIDDEN [SEQUENCE]]], where the ranks share the layer's INPUTS
#include <fmt/core.h>

#include <string>
#include <utility>

#include "../examples/parallel_matmul.h"
#include "job.h"

int main(int argc, char** argv) {
  const auto argument = [&](int index, size_t fallback) { return argc > index ? std::stoull(argv[index]) : fallback; };
  const bench::Job job;
  const size_t inner = argument(1, 4096) / static_cast<size_t>(job.ranks);
  const size_t hidden = argument(2, 4096);
  const size_t rows = argument(3, 2048);
  const std::vector<float> left(rows * inner, 1);
  const std::vector<float> right(inner * hidden, 2);
  std::vector<float> result(rows * hidden);
  const Product product{left.data(), right.data(), result.data(), inner, hidden};

  const auto whole = [&] { product.multiply(0, rows); };
  const auto tiled = [&] {
    for (size_t first = 0; const size_t count : shrinking_tiles(rows, 1)) {
      product.multiply(std::exchange(first, first + count), count);
    }
  };
  const auto unfused = [&] {
    whole();
    bench::check(hcclAllReduce(result.data(), result.data(), result.size(), hcclFloat32, hcclSum, job.comm, nullptr));
  };
  const auto times =
      job.race(11, {whole, tiled, unfused, [&] { bench::check(matmul_all_reduce(product, rows, job.comm)); }});
  if (std::ranges::count(result, static_cast<float>(2 * inner) * static_cast<float>(job.ranks)) != std::ssize(result)) {
    fmt::print(stderr, "rank {} has a wrong product\n", job.rank);
    return 1;
  }
  if (job.rank != 0) return 0;
  fmt::print(
      "product {:.0f} ms, in tiles {:.0f} ms; unfused {:.0f} ms, {:.1f}% communication; fused {:.0f} ms, {:.1f}%, or "
      "{:.1f}% with the cost of tiling\n",
      times[0] * 1e3, times[1] * 1e3, times[2] * 1e3, 100 * (1 - times[0] / times[2]), times[3] * 1e3,
      100 * (1 - times[1] / times[3]), 100 * (1 - times[0] / times[3]));
}
