/* Sums a vector over all ranks:  hccl run -n 4 -- ./allreduce */
#include <hccl.h>
#include <stdio.h>
#include <stdlib.h>

static void check(hcclResult_t result) {
  if (result == hcclSuccess) return;
  (void)fprintf(stderr, "%s\n", hcclGetLastError(NULL));
  exit(1);
}

int main(void) {
  hcclComm_t comm;
  int rank;
  int ranks;
  check(hcclCommInitFromEnv(&comm));
  check(hcclCommUserRank(comm, &rank));
  check(hcclCommCount(comm, &ranks));

  float values[2] = {1, (float)rank};
  check(hcclAllReduce(values, values, 2, hcclFloat32, hcclSum, comm, NULL));
  printf("rank %d of %d: sums are %g and %g\n", rank, ranks, values[0], values[1]);

  check(hcclCommDestroy(comm));
  return 0;
}
