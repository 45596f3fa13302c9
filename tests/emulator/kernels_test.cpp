#include <fstream>
#include <iterator>
#include <numeric>
#include <string>

#include "emulator/fixture.h"
#include "platform/cuda/copies.h"
#include "platform/cuda/fold.h"

namespace test {
namespace {

using hccl::cuda::Copies;
using hccl::cuda::Fold;
using EmulatedKernels = Emulated;

CUfunction hccl_kernel(const char* name) {
  std::ifstream file(SOURCE_DIR "/src/platform/cuda/kernels.ptx");
  const std::string ptx(std::istreambuf_iterator<char>(file), {});
  CUmodule loaded = nullptr;
  CUfunction kernel = nullptr;
  CUDA_OK(cuModuleLoadData(&loaded, ptx.c_str()));
  CUDA_OK(cuModuleGetFunction(&kernel, loaded, name));
  return kernel;
}

Fold sum_of(const void* a, const void* b, void* target, size_t count) {
  Fold fold{};
  fold.operands[0] = static_cast<const std::byte*>(a);
  fold.operands[1] = static_cast<const std::byte*>(b);
  fold.operand_count = 2;
  fold.target = static_cast<std::byte*>(target);
  fold.count = count;
  fold.finishes = true;
  return fold;
}

cudaError_t run_kernel(Fold fold, const char* name = "hccl_reduce_int32") {
  void* parameters[] = {&fold};
  CUDA_OK(cuLaunchKernel(hccl_kernel(name), 3, 1, 1, 32, 1, 1, 0, nullptr, parameters, nullptr));
  return cudaDeviceSynchronize();
}

TEST_F(EmulatedKernels, CoverEveryElementAndNoMore) {
  std::vector<int> values(1000);
  std::iota(values.begin(), values.end(), 0);
  int* const memory = on_device(values);
  CUDA_OK(run_kernel(sum_of(memory, memory, memory, 999)));
  for (size_t at = 0; at < 999; ++at) values[at] *= 2;
  EXPECT_EQ(fetch(memory, 1000), values);
}

TEST_F(EmulatedKernels, CopyEveryByteAndNoMoreAtAnyAlignment) {
  constexpr size_t kRoom = 16384;
  constexpr unsigned kCopies = 4;
  std::vector<std::byte> values(kRoom);
  for (size_t at = 0; at < kRoom; ++at) values[at] = static_cast<std::byte>(at % 251 + 1);
  std::vector<std::byte> expected(kCopies * kRoom);
  const std::byte* const source = on_device(values);
  std::byte* const target = on_device(expected);
  Copies copies{};
  const auto add = [&](size_t to, size_t from, size_t bytes) {
    to += copies.count * kRoom;
    copies.list[copies.count++] = {target + to, source + from, bytes};
    std::copy_n(&values[from], bytes, &expected[to]);
  };
  add(0, 0, 16003);
  add(16, 32, 15);
  add(1, 0, 9000);
  add(0, 4, 700);
  void* parameters[] = {&copies};
  CUDA_OK(cuLaunchKernel(hccl_kernel("hccl_copy"), 2 * kCopies, 1, 1, Copies::kTeam, 1, 1, 0, nullptr, parameters,
                         nullptr));
  EXPECT_EQ(fetch(target, expected.size()), expected);
}

TEST_F(EmulatedKernels, FaultOnWhatADeviceCannotReach) {
  const auto faults = [](cudaError_t expected, Fold fold, const char* name = "hccl_reduce_int32") {
    EXPECT_EQ(run_kernel(fold, name), expected);
    CUDA_OK(cudaDeviceReset());
  };
  int pageable = 0;
  faults(cudaErrorIllegalAddress, sum_of(on_device({1}), &pageable, on_device({1}), 1));
  faults(cudaErrorIllegalAddress, sum_of(on_device({1, 2}), on_device({1, 2}), on_device({1}), 2));
  faults(cudaErrorMisalignedAddress, sum_of(on_device({1}), on_device({1}), on_device<char>({0, 0, 0, 0, 0}) + 1, 1));
  // Partial sums are twice as wide.
  Fold partial = sum_of(on_device({1}), on_device({1}), on_device({1}), 2);
  CUDA_OK(run_kernel(partial, "hccl_reduce_float16"));
  partial.finishes = false;
  faults(cudaErrorIllegalAddress, partial, "hccl_reduce_float16");
}

TEST_F(EmulatedKernels, ReachAnotherDeviceOnlyWithPeerAccess) {
  const int* const remote = on_device({20});
  CUDA_OK(cudaSetDevice(1));
  int* const local = on_device({1});
  CUDA_OK(cudaDeviceEnablePeerAccess(0, 0));
  EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
  CUDA_OK(run_kernel(sum_of(local, remote, local, 1)));
  EXPECT_EQ(fetch(local)[0], 21);
  CUDA_OK(cudaDeviceDisablePeerAccess(0));
  CUDA_OK(cudaMemcpyPeer(local, 1, remote, 0, 4));
  EXPECT_EQ(fetch(local)[0], 20);
  EXPECT_EQ(run_kernel(sum_of(local, remote, local, 1)), cudaErrorIllegalAddress);
}

TEST_F(EmulatedKernels, TrapEndsEveryWaitOfItsDevice) {
  const Flag never;
  const Flag passed;
  CUfunction trap = hccl_kernel("hccl_trap");
  cudaStream_t blocked = new_stream();
  never.await_in(blocked);
  passed.set_in(blocked);
  std::thread waiter([&] { EXPECT_EQ(cudaStreamSynchronize(blocked), cudaErrorLaunchFailure); });
  linger();
  CUDA_OK(cuLaunchKernel(trap, 1, 1, 1, 1, 1, 1, 0, new_stream(), nullptr, nullptr));
  waiter.join();
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 4), cudaErrorLaunchFailure);
  for (int time = 0; time < 2; ++time) EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
  linger();
  EXPECT_FALSE(passed.is_set());
  CUDA_OK(cudaSetDevice(1));
  CUDA_OK(cudaMalloc(&memory, 4));
}

TEST_F(EmulatedKernels, OfOthersAreRefused) {
  CUDA_OK(cudaSetDevice(0));
  CUmodule loaded = nullptr;
  EXPECT_EQ(cuModuleLoadData(&loaded, ".visible .entry saxpy() { ret; }"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(cuModuleLoadData(&loaded, "\177ELF"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_STREQ(cudaGetErrorString(cudaLaunchKernel(nullptr, {}, {}, nullptr, 0, nullptr)),
               "hccl's emulator runs no user kernels");
  CUDA_OK(cudaDeviceSynchronize());
}

}  // namespace
}  // namespace test
