#!/usr/bin/env bash
# hccl report on real jobs across emulated hosts: healthy, with a slow link, and with an algorithm that ignores them.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
cluster=$source_dir/benchmarks/cluster

if ! "$cluster" --hosts 1 --rate 1gbit -- true; then
  [[ -z ${CI:-} ]] || fail "CI must be able to make network namespaces"
  skip "this user may not make network namespaces, or iproute2 is missing"
fi

# Runs beside the switch, where the ports are. With a rate, it shapes what goes to host2.
# shellcheck disable=SC2016
job='[ -z "$1" ] || tc qdisc add dev port0-2 root tbf rate "$1" burst 32kb limit 16mb || exit
  for rank in 0 1 2 3; do
    RANK=$rank WORLD_SIZE=4 MASTER_ADDR=host0 MASTER_PORT=29500 "$0" "host$rank" exec report_workload healthy &
    ranks="$ranks $!"
  done
  for rank in $ranks; do wait "$rank" || exit; done'

# trace NAME [RATE]
trace() {
  HCCL_TRACE_FILE=$1-%r.json expect 0 "$cluster" --hosts 4 --launcher none -- sh -c "$job" "$cluster" "${2:-}"
  expect 0 hccl report "$1"-?.json --html "$1.html"
}

trace healthy
shows '^4 ranks on 4 hosts, 16 calls in '
shows '^  Traffic .* 100% between hosts, [0-9.]+ times the least possible$'
shows 'is slow|arrives .* late|group them|not aligned' 0

trace shaped 50mbit
shows '^  \* the link from rank ([013] to rank 2|2 to rank [013]) is slow: [0-9.]+ Mbit/s where the topology says '
shows 'host2'
# Rank 2 ends each call late and so starts the next one late, which is not its fault.
shows 'arrives .* late' 0

# Ranks alternate between two hosts, so a ring in rank order crosses the network at every hop.
HCCL_ALGO=rankring HCCL_TRACE_FILE=forced-%r.json expect 0 "$cluster" --hosts 2 -- all_reduce_perf -b 4M -e 4M -c 0
expect 0 hccl report forced-?.json
shows '^  Traffic .* 100% between hosts, 3.00 times the least possible$'
shows '^  \* rankring fits badly: for AllReduce of 4 MiB, the model expects '
