#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

if ! command -v mpirun.openmpi >/dev/null || [[ ! -x $build/bin/versus_mpi ]]; then skip "Open MPI is not installed"; fi
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=^tcp,openib,uct,ofi OMPI_MCA_osc=sm
mpirun=(mpirun.openmpi --allow-run-as-root --host localhost:3 --bind-to none --mca mpi_yield_when_idle 1)

expect 0 "${mpirun[@]}" -np 3 allreduce
shows '^rank [0-2] of 3: sums are 3 and 3$' 3

for mode in fresh steady registered; do
  expect 0 "${mpirun[@]}" -np 2 versus_mpi "$mode" 20000
  shows '^[a-z]+ +20000( +[0-9.]+){3}$' 5
  shows '^geometric mean lead'
done
