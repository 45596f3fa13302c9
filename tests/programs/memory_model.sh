#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

command -v spin >/dev/null || skip "spin is not installed"

# verdict FLAG...: model-checks the link's protocol with those orderings taken away.
verdict() {
  expect 0 spin -a "$@" "$source_dir/tests/model/link.pml"
  expect 0 cc -O1 -w -o pan pan.c
  ./pan >output 2>&1 || true
}

verdict
shows 'errors: 0'
shows 'Search not completed|max search depth too small' 0

# Each ordering is needed, which also shows that the model can fail.
for weakened in STAMP_STORE STAMP_LOAD CONSUMED_STORE; do
  verdict "-DRELAXED_$weakened"
  shows 'assertion violated'
done
