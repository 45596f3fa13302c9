#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

expect 0 hccl explain allreduce 8 -n 8 --cpus 8
shows '^oneshot +mesh +[0-9.]+  chosen$'
shows '^(oneshot|twoshot|ring|binomial|doubletree|rhd) ' 6

HCCL_ALGO=ring expect 0 hccl explain all_gather -b 4M -n 4 -d half
shows '^ring .* chosen$'
shows 'excluded by HCCL_ALGO' 2

# It tells what a job really does.
for size in 64 32K 8M; do
  chosen=$(hccl explain allreduce "$size" -n 3 | awk '/chosen/ { print $1 }')
  HCCL_DEBUG=info expect 0 hccl run -n 3 -- all_reduce_perf -b "$size" -e "$size" -n 1
  shows "AllReduce of about [0-9]+ float32 uses $chosen$"
done

expect 1 hccl explain allreduces 4K
shows 'use one of allreduce, '
expect 1 hccl explain allreduce 4Q
shows '"4Q" is no size'
HCCL_ALGO=rings expect 1 hccl explain allreduce 4K
shows 'HCCL_ALGO=rings cannot be used'
