#pragma once

// The wire encoding of control messages, RMA fragments and RDMA offers. A message is its fields in order: plain values
// as they lie in memory, and strings after their length. An array has no prefix: an earlier field gives its length.

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace hccl {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_convertible_v<T, std::string_view>;

class Writer {
 public:
  template <Plain T>
  Writer& put(const T& value) {
    return append({reinterpret_cast<const char*>(&value), sizeof value});
  }
  Writer& put(std::string_view text) { return put(static_cast<uint32_t>(text.size())).append(text); }
  Writer& put(const Error& error) {
    constexpr size_t kMaxErrorTextBytes = 1000;
    return put(static_cast<uint32_t>(error.code())).put(std::string_view(error.what()).substr(0, kMaxErrorTextBytes));
  }
  template <Plain T>
  Writer& put_array(std::span<const T> values) {
    return append({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }

  std::string take() { return std::move(bytes_); }

 private:
  // Inlined, it draws false warnings about bounds from GCC 12.
  [[gnu::noinline]] Writer& append(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  std::string bytes_;
};

template <class... Fields>
std::string encode(const Fields&... fields) {
  Writer writer;
  (writer.put(fields), ...);
  return writer.take();
}

// Writes into the caller's buffer, such as a transport's send slot. The caller reserves room for the whole message.
class BufferWriter {
 public:
  explicit BufferWriter(std::byte* buffer) : next_(buffer) {}

  template <Plain T>
  BufferWriter& put(const T& value) {
    return put_array<T>({&value, 1});
  }
  template <Plain T>
  BufferWriter& put_array(std::span<const T> values) {
    next_ = std::ranges::copy(std::as_bytes(values), next_).out;
    return *this;
  }

 private:
  std::byte* next_;
};

// The error for a message that no correct peer sends.
struct Malformed : Error {
  Malformed() : Error(hcclRemoteError, "a peer's message is malformed; use one hccl release in all processes") {}
};

// Takes any bytes, and throws Malformed rather than read past their end.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  Reader(const std::byte* data, size_t bytes) : rest_(reinterpret_cast<const char*>(data), bytes) {}

  template <Plain T>
  T get() {
    T value;
    std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
    return value;
  }
  // Allocates only once it knows that the message holds `count` values.
  template <Plain T>
  std::vector<T> get_array(uint32_t count) {
    const std::string_view bytes = take(count * sizeof(T));
    std::vector<T> values(count);
    std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
    return values;
  }
  std::string_view text() { return take(get<uint32_t>()); }
  Error error() {
    const auto code = get<uint32_t>();
    if (code == hcclSuccess || code >= hcclInProgress) throw Malformed();
    return {static_cast<hcclResult_t>(code), "{}", text()};
  }
  std::string_view take(size_t bytes) {
    if (bytes > rest_.size()) throw Malformed();
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

// Another rank's failure as this one reports it. Calls and settings that do not fit together are everyone's fault.
inline Error failure_of_rank(int rank, const Error& error) {
  return {error.code() == hcclInvalidUsage ? hcclInvalidUsage : hcclRemoteError, "rank {} failed: {}", rank,
          error.what()};
}

}  // namespace hccl
