// A tensor-parallel pair of linear layers, checked against the same on one rank. Start it with any launcher.
#include "parallel_matmul.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

namespace {

constexpr size_t kTokensOfARank = 48;
constexpr size_t kWidth = 64;
constexpr size_t kHiddenOfARank = 32;

void check(hcclResult_t result) {
  if (result != hcclSuccess) std::exit(1);  // hccl has printed why
}

// Small whole numbers, so that sums are exact in any order.
std::vector<float> matrix(size_t elements, size_t seed) {
  std::vector<float> values;
  for (size_t index = 0; index < elements; ++index) {
    values.push_back(static_cast<float>((index * index + seed * 31) % 7) - 3);
  }
  return values;
}

std::vector<float> first_weights(size_t rank) { return matrix(kWidth * kHiddenOfARank, 2 * rank + 1); }
std::vector<float> second_weights(size_t rank) { return matrix(kHiddenOfARank * kWidth, 2 * rank + 2); }

std::vector<float> on_one_rank(const std::vector<float>& tokens, size_t ranks) {
  const size_t rows = tokens.size() / kWidth;
  std::vector<float> hidden(rows * kHiddenOfARank);
  std::vector<float> part(tokens.size());
  std::vector<float> sum(tokens.size());
  for (size_t rank = 0; rank < ranks; ++rank) {
    Product{tokens.data(), first_weights(rank).data(), hidden.data(), kWidth, kHiddenOfARank}.multiply(0, rows);
    Product{hidden.data(), second_weights(rank).data(), part.data(), kHiddenOfARank, kWidth}.multiply(0, rows);
    std::ranges::transform(sum, part, sum.begin(), std::plus());
  }
  return sum;
}

}  // namespace

int main() {
  hcclComm_t comm = nullptr;
  int rank = 0;
  int ranks = 0;
  check(hcclCommInitFromEnv(&comm));
  check(hcclCommUserRank(comm, &rank));
  check(hcclCommCount(comm, &ranks));

  const size_t rows = kTokensOfARank * static_cast<size_t>(ranks);
  const size_t own = static_cast<size_t>(rank) * kTokensOfARank * kWidth;
  const std::vector<float> tokens = matrix(rows * kWidth, 0);
  const std::vector<float> first = first_weights(static_cast<size_t>(rank));
  const std::vector<float> second = second_weights(static_cast<size_t>(rank));
  std::vector<float> gathered(tokens.size());
  std::vector<float> hidden(rows * kHiddenOfARank);
  std::vector<float> output(tokens.size());
  std::vector<float> share(kTokensOfARank * kWidth);

  // Each rank has some of the tokens, some columns of the first layer, and some rows of the second.
  const Product up{gathered.data(), first.data(), hidden.data(), kWidth, kHiddenOfARank};
  const Product down{hidden.data(), second.data(), output.data(), kHiddenOfARank, kWidth};
  check(all_gather_matmul(&tokens[own], gathered.data(), up, kTokensOfARank, comm));
  check(matmul_reduce_scatter(down, share.data(), kTokensOfARank, comm));
  // Or, if every rank wants all tokens:
  check(matmul_all_reduce(down, rows, comm));

  const std::vector<float> expected = on_one_rank(tokens, static_cast<size_t>(ranks));
  const bool is_right = output == expected && std::equal(share.begin(), share.end(), &expected[own]);
  std::printf("rank %d of %d: the products are %s\n", rank, ranks, is_right ? "right" : "WRONG");
  check(hcclCommDestroy(comm));
  return is_right ? 0 : 1;
}
