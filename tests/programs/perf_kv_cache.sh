#!/usr/bin/env bash
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

small=(--layers 3 --heads 8 --tokens 256 --turns 1)
expect 0 kv_cache_perf "${small[@]}" --shared
shows 'Push of 3 MiB over shm, in 96 blocks of 32 KiB of hcclMemAlloc memory'
shows '^memcpy '
shows '^first layer: '
shows '^wrong words: 0$'

HCCL_TRANSPORTS=tcp HCCL_TRANSFER_COMPRESSION=lz4 expect 0 hccl run -n 2 kv_cache_perf --launched "${small[@]}" --pull --sparse
shows 'Pull of 3 MiB over tcp'
shows 'plain socket '
shows 'wrong words: 0$'

expect 1 kv_cache_perf --tokens 17
shows 'multiple of --block-tokens'
