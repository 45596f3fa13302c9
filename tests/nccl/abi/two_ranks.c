/* One sum on two ranks, for a test that looks at how it was made. */
#include <nccl.h>

#include "check.h"

int main(void) {
  ncclComm_t comms[2];
  int values[2] = {3, 4};
  OK(ncclCommInitAll(comms, 2, NULL));
  OK(ncclGroupStart());
  for (int r = 0; r < 2; ++r) OK(ncclAllReduce(&values[r], &values[r], 1, ncclInt, ncclSum, comms[r], NULL));
  OK(ncclGroupEnd());
  CHECK(values[0] == 7 && values[1] == 7);
  for (int r = 0; r < 2; ++r) OK(ncclCommDestroy(comms[r]));
  return 0;
}
