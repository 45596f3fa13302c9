// Under any launcher: how much of a row-parallel linear layer's AllReduce hides behind its product.
// usage: matmul [HIDDEN [SEQUENCE]]
#include <fmt/core.h>

#include <string>

#include "../examples/parallel_matmul.h"
#include "job.h"

int main(int argc, char** argv) {
  const size_t hidden = argc > 1 ? std::stoull(argv[1]) : 4096;
  const size_t rows = argc > 2 ? std::stoull(argv[2]) : 2048;
  const bench::Job job;
  const size_t inner = hidden / static_cast<size_t>(job.ranks);
  const std::vector<float> left(rows * inner, 1);
  const std::vector<float> right(inner * hidden, 2);
  std::vector<float> result(rows * hidden);
  const Product product{left.data(), right.data(), result.data(), inner, hidden};

  const auto times = job.race(21, {[&] { product.multiply(0, rows); },
                                   [&] {
                                     product.multiply(0, rows);
                                     bench::check(hcclAllReduce(result.data(), result.data(), result.size(),
                                                                hcclFloat32, hcclSum, job.comm, nullptr));
                                   },
                                   [&] { bench::check(matmul_all_reduce(product, rows, job.comm)); }});
  if (std::ranges::count(result, static_cast<float>(2 * inner) * static_cast<float>(job.ranks)) != std::ssize(result)) {
    fmt::print(stderr, "rank {} has a wrong product\n", job.rank);
    return 1;
  }
  if (job.rank != 0) return 0;
  // All that comes on top of the one whole product counts as communication, the cost of tiling too.
  fmt::print("product {:.0f} ms; unfused {:.0f} ms, {:.1f}% communication; fused {:.0f} ms, {:.1f}%\n", times[0] * 1e3,
             times[1] * 1e3, 100 * (1 - times[0] / times[1]), times[2] * 1e3, 100 * (1 - times[0] / times[2]));
}
