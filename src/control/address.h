#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace hccl {

// An IPv4, IPv6 or abstract Unix socket address, small enough for a unique id.
class Address {
 public:
  Address() = default;
  Address(const sockaddr* address, size_t length);

  // A Unix socket on this host that leaves nothing in the file system.
  static Address local(uint64_t name);
  // `host:port` or `[ipv6]:port`, from HCCL_COMM_ID.
  static Address parse(std::string_view text);
  // Any port on the first interface that matches `filter`, in the syntax of HCCL_SOCKET_IFNAME.
  static Address of_interface(std::string_view filter);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(bytes_.data()); }
  socklen_t length() const { return length_; }
  int family() const { return get()->sa_family; }
  bool is_valid() const { return length_ > sizeof(sa_family_t) && length_ <= bytes_.size(); }
  std::string to_string() const;

 private:
  alignas(4) std::array<char, 44> bytes_{};
  uint32_t length_ = 0;
};

bool interface_matches(std::string_view name, std::string_view filter);

}  // namespace hccl
