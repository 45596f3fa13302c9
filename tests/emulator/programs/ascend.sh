#!/usr/bin/env bash
# ASCEND_DIR, as the Makefiles of Ascend's programs use it. Needs no CUDA.
# shellcheck source=tests/emulator/programs/common.sh
source "$(dirname "$0")/common.sh"
unset ASCEND_RT_VISIBLE_DEVICES

# works_in ASCEND_DIR
works_in() {
  local flags=(-pedantic -Wall -Wextra -Werror "$here/ascend_devices.c" -I"$1/include" -L"$1/lib64" "-Wl,--as-needed" -ldl)
  expect 0 cc -std=c99 "${flags[@]}" -lhccl -lascendcl -o in_c
  expect 0 c++ -std=c++11 -xc++ "${flags[@]}" -lhccl -lacl_rt -lmsprofiler -o in_cxx
  for program in in_c in_cxx; do
    LD_LIBRARY_PATH=$1/lib64 expect 0 "./$program"
    shows '^8 devices, CUDA is on 7$' 1
  done
}

works_in "$stand_ins/ascend"
LD_LIBRARY_PATH=$stand_ins/ascend/lib64 expect 0 hccl run --emulate 3 -- ./in_c
shows '^3 devices, CUDA is on 2$' 1

# The library exports the headers' functions and nothing else.
nm --dynamic --defined-only --format=just-symbols "$stand_ins/ascend/lib64/libascendcl.so" | sort >exported
grep -hoP '^\w[\w *]* \Kacl\w+(?=\()' "$stand_ins"/ascend/include/acl/*.h | sort >declared
expect 0 diff declared exported

expect 0 cmake --install "$build" --prefix "$scratch/installed"
mv installed moved
works_in "$(find "$scratch/moved" -path '*/hccl/emulator/ascend')"

# As in a wheel, which has no links.
cp -r --dereference moved copied
rm -r moved
works_in "$(find "$scratch/copied" -path '*/hccl/emulator/ascend')"
