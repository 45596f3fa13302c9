#include "perf.h"

int main(int argc, char** argv) { return perf::run(HCCL_PERF_NAME, argc, argv); }
