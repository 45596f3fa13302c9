#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

expect 0 allreduce
shows '^rank 0 of 1: sums are 1 and 0$'
expect 0 hccl run -n 5 -- allreduce
shows '^rank [0-4] of 5: sums are 5 and 10$' 5

data_parallel >one
learns_as_one_rank() {
  grep '^step' output | paste one - | awk '
    NR == 1 { first = $4 }
    $2 != $6 || ($4 - $8) ^ 2 > (1e-3 * $4) ^ 2 { wrong = 1 }
    END { exit wrong || NR != 5 || $4 > first / 10 }' || fail "the loss does not fall as that of one rank does"
}
for ranks in 2 7; do
  expect 0 hccl run -n "$ranks" -- data_parallel
  learns_as_one_rank
done

expect 0 hccl run -n 4 --keep-going -- elastic_training
learns_as_one_rank
shows '^rank 0 \(pid .* was killed; rank [1-3] has saved step 1(49|50)$' 3
shows '^3 ranks have recovered'
[[ -s checkpoint-1 ]] || fail "there is no checkpoint"

if [[ -x $build/bin/parallel_matmul ]]; then
  expect 0 hccl run -n 3 -- parallel_matmul
  shows '^rank [0-2] of 3: the products are right$' 3
else
  echo "SKIPPED: the matmul example needs OpenBLAS"
fi

if [[ -x $build/bin/unchanged_nccl ]]; then
  expect 0 hccl run --nccl --emulate 4 -- unchanged_nccl
  shows '^device [0-3] of 4: sums are 4 and 6$' 4
else
  echo "SKIPPED: the NCCL example needs the CUDA toolkit, and NCCL 2.28 or later"
fi
