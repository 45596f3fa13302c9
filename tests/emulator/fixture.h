#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

// Both APIs give 0 for success.
#define CUDA_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

namespace test {

class Emulated : public testing::Test {
 protected:
  void SetUp() override {
    setenv("HCCL_EMULATOR_DEVICES", "2", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
  }
};

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

template <class T = int>
T* on_device(const std::vector<T>& values) {
  void* pointer = nullptr;
  CUDA_OK(cudaMalloc(&pointer, values.size() * sizeof(T)));
  CUDA_OK(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return static_cast<T*>(pointer);
}

template <class T>
std::vector<T> fetch(const T* pointer, size_t count = 1) {
  std::vector<T> values(count);
  CUDA_OK(cudaMemcpy(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  CUDA_OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  CUDA_OK(cudaEventCreate(&event));
  return event;
}

// Gives work that should be held back the time to run.
inline void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

inline bool stays_busy(cudaStream_t stream) {
  linger();
  return cudaStreamQuery(stream) == cudaErrorNotReady;
}

// A pinned word that streams and the CPU raise and wait for.
class Flag {
 public:
  Flag() {
    CUDA_OK(cudaMallocHost(reinterpret_cast<void**>(&word_), sizeof *word_));
    set(0);
  }

  void set(uint32_t value = 1) const { std::atomic_ref(*word_).store(value); }
  bool is_set() const { return std::atomic_ref(*word_).load() != 0; }
  void set_in(cudaStream_t stream) const { CUDA_OK(cuStreamWriteValue32(stream, address(word_), 1, 0)); }
  void await_in(cudaStream_t stream, uint32_t value = 1, unsigned comparison = CU_STREAM_WAIT_VALUE_EQ) const {
    CUDA_OK(cuStreamWaitValue32(stream, address(word_), value, comparison));
  }

 private:
  uint32_t* word_ = nullptr;
};

}  // namespace test
