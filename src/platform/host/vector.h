#pragma once

// For kernels.cpp alone. That file is built for several instruction sets, so everything that it uses is inlined or
// has internal linkage: the linker must not hand an AVX-512 copy of a function to the baseline build.

#include <cstddef>
#include <cstdint>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define HCCL_INLINE [[gnu::always_inline]] inline

namespace hccl {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int kLanes>
struct VectorOf {
  using Type [[gnu::vector_size(sizeof(T) * kLanes)]] = T;
};
template <class T, int kLanes>
using Vector = typename VectorOf<T, kLanes>::Type;

template <class To, class From>
HCCL_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
HCCL_INLINE V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
HCCL_INLINE void store(std::byte* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// `to` is aligned. Call finish_streaming() before anyone else reads it.
HCCL_INLINE void store_streamed(std::byte* to, Vector<long long, kVectorBytes / 8> value) {
#if defined(__AVX512F__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), value);
#elif defined(__AVX2__)
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), value);
#elif defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), value);
#else
  store(to, value);
#endif
}

HCCL_INLINE void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// Gives the IEEE defaults for its lifetime, whatever flushing, rounding or trapping the caller has chosen.
class DefaultFloatMode {
 public:
  HCCL_INLINE DefaultFloatMode() : callers_(get()) {
    if (differs()) [[unlikely]] set(kDefault);
  }
  HCCL_INLINE ~DefaultFloatMode() {
    if (differs()) [[unlikely]] set(callers_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  using Mode = uint32_t;
  static constexpr Mode kDefault = 0x1f80;
  static constexpr Mode kStatusFlags = 0x3f;
  HCCL_INLINE static Mode get() { return _mm_getcsr(); }
  HCCL_INLINE static void set(Mode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
  using Mode = uint64_t;
  static constexpr Mode kDefault = 0;
  static constexpr Mode kStatusFlags = 0;
  HCCL_INLINE static Mode get() {
    Mode mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  HCCL_INLINE static void set(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "hccl supports x86-64 and aarch64"
#endif

  HCCL_INLINE bool differs() const { return (callers_ & ~kStatusFlags) != kDefault; }

  Mode callers_;
};

}  // namespace
}  // namespace hccl
