# A table as release 0.1 writes it. Every later release must read it, so never edit it.
version: 1
topology:
  ranks: 4
  shape: cluster(2 x host(2 x rank))
  media: shm within a host, tcp between hosts
  links: 2 x host at 10 Gbit/s
  ranks_per_cpu: 1
choices:
  - {collective: allreduce, type: float32, from: 0, below: 48K, algorithm: binomial, slice: 128K, depth: 1}
  - {collective: allreduce, type: float32, from: 48K, below: 3M, algorithm: twoshot, slice: 32K, depth: 2}
  - {collective: allreduce, type: float32, from: 3M, algorithm: ring, slice: 64K, depth: 1}
  - {collective: allreduce, type: int64, from: 0, algorithm: rhd, slice: 128K, depth: 1}
  - {collective: allgather, type: float32, from: 1M, below: 8M, algorithm: oneshot, slice: 16K, depth: 0}
