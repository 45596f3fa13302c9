#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

row='^ *[0-9]+ +[0-9]+ +[a-z0-9]+ +[a-z]+ +-?[0-9]+( +[0-9.]+){3} +0( +[0-9.]+){3} +(0|N/A)$'

for name in all_reduce all_gather reduce_scatter broadcast reduce alltoall gather scatter sendrecv; do
  expect 0 "${name}_perf" -b 8 -e 512K -f 16 -g 3 -n 2 -r all -R 1 -u 1
  shows "^# Collective test concluded: ${name}_perf$"
  shows '^# Out of bounds values : 0 OK$'
  shows "^#|$row" "$(wc -l <output)"
done

expect 0 all_reduce_perf -b 4K -e 4K -g 5 -t 2 -n 1 -d all -o all -m 2 -z 1 -a 3 -R 2 -G 0 -p 1
shows "$row" 72
shows '^#  Rank ' 10

expect 0 hccl run -n 2 -- all_gather_perf -b 1K -e 3K -i 1K -g 2 -c 0 -J results.json
shows '^#  Rank ' 4
shows '^#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong$' 1
shows '^        2048           128     float    none      -1 .* N/A$' 1
shows '^# Avg bus bandwidth    : [0-9.e-]+ $'
awk '/^ +3072/ { ratio = $8 / $7; exit !($7 < 0.2 || (ratio > 0.7 && ratio < 0.8)) }' output || fail "busbw is not 3/4 of algbw"
[[ $(grep -c '"out_of_place"' results.json) == 3 ]] || fail "results.json lacks rows"

NCCL_TESTS_SPLIT="MOD 2" expect 0 hccl run -n 4 -- all_gather_perf -b 1K -e 1K
shows '^#  Rank +[13] Group  1 ' 2
shows '^        1024           128 '

LD_PRELOAD=$build/lib/libcorrupt_allreduce.so expect 1 all_reduce_perf -b 4K -e 4K -g 2
shows '^# Out of bounds values : 2 FAILED$'
NCCL_TESTS_MIN_BW=1e9 expect 1 all_reduce_perf -b 4K -e 4K -g 2
shows '^# Avg bus bandwidth .* FAILED$'
NCCL_COMM_BLOCKING=0 expect 0 all_reduce_perf -b 8 -e 8 -g 2
NCCL_TESTS_MIN_BW=fast expect 2 all_reduce_perf -b 8 -e 8
expect 2 broadcast_perf -b 4K -e 4K -g 2 -r 2
shows 'root 2 is not a rank'
for flags in "-b 1M -e 1K" "-G 5" "-d float128" "-b -4" "--unknown"; do
  # shellcheck disable=SC2086
  if all_reduce_perf $flags >output 2>&1; then fail "$flags was accepted"; fi
done
