/* Valid as C and as C++. Prints how many devices Ascend's runtime has, and whether libcuda.so.1 has the same. */
#include <acl/acl.h>
#include <acl/acl_prof.h>
#include <dlfcn.h>
#include <hccl/hcomm.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  uint32_t count = 0;
  if (aclrtGetDeviceCount(&count) != ACL_SUCCESS || aclrtSetDevice((int32_t)count - 1) != ACL_SUCCESS) {
    puts(aclGetRecentErrMsg());
    return 1;
  }

  /* As hccl finds the driver. */
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = driver ? dlsym(driver, "cuCtxGetDevice") : NULL;
  int (*get_device)(int*) = NULL;
  memcpy(&get_device, &symbol, sizeof symbol);
  int device = -1;
  int version = 0;
  if (!get_device || get_device(&device) != 0 || hcclGetVersion(&version) != hcclSuccess) return 2;
  printf("%u devices, CUDA is on %d\n", count, device);
  return aclFinalize();
}
