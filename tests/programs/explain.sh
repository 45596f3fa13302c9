#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

expect 0 hccl explain allreduce 8 -n 8 --cpus 8
shows '^oneshot +mesh +[0-9]+K +1 +[0-9.]+  chosen$'
shows '^(oneshot|twoshot|ring|binomial|doubletree|rhd) ' 6

HCCL_ALGO=ring expect 0 hccl explain all_gather -b 4M -n 4 -d half
shows '^ring .* chosen$'
shows '^oneshot .* excluded by HCCL_ALGO$'

# It tells what a job really does.
for size in 64 32K 8M; do
  chosen=$(hccl explain allreduce "$size" -n 3 | awk '/chosen/ { print $1 }')
  HCCL_DEBUG=info expect 0 hccl run -n 3 -- all_reduce_perf -b "$size" -e "$size" -n 1
  shows "AllReduce of about [0-9]+ float32 uses $chosen$"
done

table=$source_dir/tests/data/tuning_v1.yaml
HCCL_TUNING_FILE=$table expect 0 hccl explain allreduce 1M --hosts 2 --ranks-per-host 2
shows '^twoshot +mesh +32K +2 +[0-9.]+  chosen by HCCL_TUNING_FILE$'
HCCL_TUNING_FILE=$table expect 0 hccl explain allreduce 1M --hosts 2 --ranks-per-host 2 --network-speed 1Gbit/s
shows 'would refuse HCCL_TUNING_FILE: .*topology.links'
shows '  chosen$' 1

printf 'version: 1\ndefaults: {speed: 25Gbit/s}\nhosts: [one, two, three]\n' >site.yaml
HCCL_TOPO_FILE=site.yaml expect 0 hccl explain allreduce 1M --ranks-per-host 2
shows 'on 6 ranks'
shows '^links: 3 x host at 25 Gbit/s$'

expect 1 hccl explain allreduce 4K -n 4 --hosts 2
shows 'use --hosts and --ranks-per-host'
expect 1 hccl explain allreduces 4K
shows 'use one of allreduce, '
expect 1 hccl explain allreduce 4Q
shows '"4Q" is no size'
HCCL_ALGO=rings expect 1 hccl explain allreduce 4K
shows 'HCCL_ALGO=rings cannot be used'
