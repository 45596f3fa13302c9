#include "control/address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace hccl {

Address::Address(const sockaddr* address, size_t length)
    : length_(static_cast<uint32_t>(std::min(length, bytes_.size()))) {
  std::memcpy(bytes_.data(), address, length_);
}

Address Address::local(uint64_t name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const char* end = fmt::format_to(&address.sun_path[1], "hccl-{:016x}", name);
  return {reinterpret_cast<const sockaddr*>(&address),
          static_cast<size_t>(end - reinterpret_cast<const char*>(&address))};
}

Address Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  const int64_t port = colon == std::string_view::npos ? 0 : parse_integer(text.substr(colon + 1)).value_or(0);
  if (host.empty() || port < 1 || port > UINT16_MAX || (!is_bracketed && host.find(':') != std::string_view::npos)) {
    reject("HCCL_COMM_ID={} cannot be used: write host:port or [ipv6]:port, with a port from 1 to 65535", text);
  }

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(std::string(host).c_str(), std::to_string(port).c_str(), &hints, &found)) {
    reject("HCCL_COMM_ID={} cannot be used: {}", text, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  return {found->ai_addr, found->ai_addrlen};
}

bool interface_matches(std::string_view name, std::string_view filter) {
  const bool excludes = filter.starts_with('^');
  if (excludes) filter.remove_prefix(1);
  const bool is_exact = filter.starts_with('=');
  if (is_exact) filter.remove_prefix(1);
  return excludes != std::ranges::any_of(split(filter, ','), [&](std::string_view entry) {
           return !entry.empty() && (is_exact ? name == entry : name.starts_with(entry));
         });
}

Address Address::of_interface(std::string_view filter) {
  ifaddrs* interfaces = nullptr;
  check_system(getifaddrs(&interfaces), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(interfaces, freeifaddrs);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = interfaces; entry; entry = entry->ifa_next) {
      if (entry->ifa_addr && entry->ifa_addr->sa_family == family && (entry->ifa_flags & IFF_UP) != 0 &&
          interface_matches(entry->ifa_name, filter)) {
        return {entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)};
      }
    }
  }
  reject("no interface that is up and has an address matches HCCL_SOCKET_IFNAME={}; see `ip address`", filter);
}

std::string Address::to_string() const {
  if (family() == AF_UNIX) {
    return fmt::format("@{}", std::string_view(bytes_.data(), length_).substr(sizeof(sa_family_t) + 1));
  }
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(get(), length_, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return family() == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                              : fmt::format("{}:{}", host.data(), port.data());
}

}  // namespace hccl
