#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

# shellcheck disable=SC2016
expect 0 hccl run -n 3 -- sh -c 'echo "$HCCL_RANK/$HCCL_WORLD_SIZE $1"' sh --ranks
shows '^[0-2]/3 --ranks$' 3

expect 0 hccl run -n 1 -- printf '<%s>' '[1,2]' '[]' '' -- -n
shows '^<\[1,2\]><\[\]><><--><-n>$'
expect 0 hccl run -n 1 printf '<%s>' '[1,2]' -- x
shows '^<\[1,2\]><--><x>$'

# The rank that died is named, even if another's reaction is seen first.
# shellcheck disable=SC2016
expect 137 hccl run -n 2 -- sh -c 'test "$HCCL_RANK" = 1 || exit 1; sleep 0.05; kill -9 $$'
shows 'rank 1 got signal 9'

if (($(nproc) >= 2)); then
  expect 0 hccl run -n 2 -- grep Cpus_allowed_list /proc/self/status
  [[ $(sort -u output | wc -l) == 2 ]] || fail "the ranks are not bound apart"
  expect 0 hccl run -n 2 --bind none -- grep Cpus_allowed_list /proc/self/status
  shows "^$(grep Cpus_allowed_list /proc/self/status)$" 2
fi

is_gone() { [[ ! -e /proc/$1 || $(cut -d' ' -f3 "/proc/$1/stat" 2>&1) == Z ]]; }
eventually() {
  for _ in {1..300}; do
    if "$@"; then return; fi
    sleep 0.1
  done
  fail "never: $*"
}

# One failure ends the job, with ranks that ignore SIGTERM and what they started.
cat >stubborn <<'END'
if [ "$HCCL_RANK" = 1 ]; then
  until [ -s child ]; do sleep 0.05; done
  exit 42
fi
trap '' TERM
sleep 100 &
echo $! >child
wait
END
expect 42 timeout 60 hccl run -n 2 -- sh stubborn
shows 'rank 1 exited with status 42'
eventually is_gone "$(<child)"

expect 137 hccl run -n 2 -- sh -c 'kill -9 $$'
expect 127 hccl run -n 2 -- ./missing
shows 'cannot start ./missing'
expect 0 hccl run -n 2 -- cat <<<"only for rank 0"
shows 'only for rank 0' 1

cat >patient <<'END'
trap 'echo caught; exit 7' TERM
echo $$ >"ready$HCCL_RANK"
for _ in $(seq 600); do sleep 0.1; done
END
start_patient_job() {
  rm -f ready?
  hccl run -n 2 -- sh patient >output 2>&1 &
  launcher=$!
  eventually test -s ready0 -a -s ready1
}

start_patient_job
kill -TERM "$launcher"
status=0
wait "$launcher" || status=$?
[[ $status == 7 ]] || fail "status $status after SIGTERM"
shows '^caught$' 2

start_patient_job
kill -KILL "$launcher"
eventually is_gone "$(<ready0)"
eventually is_gone "$(<ready1)"
