#!/usr/bin/env bash
# The Swing example, built outside the tree against the installed package, in every tool.
# shellcheck source=tests/nccl/abi/common.sh
source "$(dirname "$0")/../nccl/abi/common.sh"

expect 0 cmake --install "$build" --prefix "$scratch/prefix"
PATH=$scratch/prefix/bin:$PATH
cp -r "$source_dir/examples/swing" source
(($(wc -l <source/swing.c) < 80)) || fail "the example has 80 lines or more"
expect 0 cmake -S source -B swing -DCMAKE_PREFIX_PATH="$scratch/prefix" -DCMAKE_C_FLAGS="-std=c99 -pedantic -Wall -Wextra -Werror"
expect 0 cmake --build swing
expect 0 ldd -r swing/libswing.so
shows 'libhccl|undefined' 0
export HCCL_PLUGINS=$scratch/swing/libswing.so

# Forced, with the values checked, and then profiled.
for transport in shm tcp; do
  HCCL_TRANSPORTS=$transport HCCL_ALGO=swing HCCL_TRACE_FILE=$transport-%r.json expect 0 hccl run -n 4 -- all_reduce_perf -b 8 -e 2M -f 64 -n 2 -w 1
  shows 'Out of bounds values : 0 OK'
  grep -q "\"algorithm\":\"swing\".*\"path\":\"$transport\"" $transport-3.json || fail "the trace does not show swing on $transport"
  HCCL_PLUGINS='' expect 0 hccl report $transport-?.json
  shows "^  AllReduce .* 2 MiB .* swing .*$transport"
done

# An NCCL program.
nccl_program two_ranks -L"$scratch/prefix/lib" -lhccl_nccl -Wl,-rpath,"$scratch/prefix/lib"
NCCL_ALGO=swing NCCL_DEBUG=info NCCL_DEBUG_SUBSYS=tuning expect 0 ./two_ranks
shows 'AllReduce of .* uses swing$'

expect 0 hccl explain allreduce 1M -n 16
shows '^swing +custom +[0-9]+K +1 +[0-9.]+'
HCCL_ALGO=allgather:swing expect 0 hccl explain allgather 1M --hosts 8 --ranks-per-host 4
shows '^swing .* chosen$'
expect 0 hccl explain allreduce 1M -n 6
shows '^swing declines AllReduce on 6 ranks: it needs a power of two'
shows '^swing +custom' 0
HCCL_PLUGINS='' HCCL_ALGO=swing expect 1 hccl explain allreduce 1M
shows 'HCCL_ALGO=swing cannot be used'

HCCL_ALGO=swing expect 0 hccl doctor
HCCL_PLUGINS=./missing.so expect 1 hccl doctor
shows 'HCCL_PLUGINS=./missing.so cannot be used'

# Tuned, offline and online.
HCCL_ALGO=swing expect 0 hccl run -n 4 -- hccl tune -o table.yaml -c allreduce -b 1K -e 1K -t 1
grep -q 'algorithm: swing' table.yaml || fail "the table does not name swing"
HCCL_TUNING_FILE=table.yaml HCCL_DEBUG=info expect 0 hccl run -n 4 -- all_reduce_perf -b 1K -e 1K -n 1
shows 'AllReduce of about 256 float32 uses swing'
HCCL_TUNING_FILE=table.yaml HCCL_TUNE=online HCCL_DEBUG=info expect 0 hccl run -n 4 -- all_reduce_perf -b 1K -e 1K -n 300
shows 'AllReduce of about 256 float32 starts with swing'
HCCL_PLUGINS='' HCCL_TUNING_FILE=table.yaml expect 2 hccl run -n 4 -- all_reduce_perf -b 1K -e 1K -n 1
shows 'table.yaml:[0-9]+: .*"swing" is no algorithm for AllReduce'

if [[ ! -f $build/lib/hccl/simgrid.so ]]; then
  echo "SKIPPED: hccl simulate, which was built without SimGrid"
  exit
fi
# On a ring of hosts its partners are closer than those of recursive halving.
printf 'version: 1\nwiring: ring\nhosts: node[01-32]\n' >ring.yaml
expect 0 hccl simulate allreduce 4M --topology ring.yaml -a swing,rhd
awk '{ time[$2] = $3 } END { exit !(0 < time["swing"] && time["swing"] < time["rhd"]) }' output || fail "swing does not beat rhd"
