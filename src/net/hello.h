#pragma once

// The authenticating handshake that opens every SOCK_STREAM connection. The client sends a hello with the job's secret,
// its protocol version and the rank that it wants, and the listener replies with a HelloStatus. The listener reads
// nothing else until it has accepted the hello. Dialer is the client's side, and Acceptor the listener's.

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace hccl::net {

using Secret = std::array<uint64_t, 2>;

Secret random_secret();
Secret secret_from(std::string_view words);

constexpr uint32_t kMagic = 0x6c636368;  // "hccl"
constexpr int kBootstrapRootId = -1;
constexpr size_t kMaxHelloBytes = 64;  // also bounds the reply

enum class HelloStatus : uint8_t { kAccepted, kWrongJob, kWrongRank, kWrongVersion };

std::string make_hello(const Secret& secret, int target_rank);
// Returns nothing for a frame that is not a hello.
std::optional<HelloStatus> check_hello(std::string_view frame, const Secret& secret, int target_rank);

std::string make_hello_reply(HelloStatus status);
std::optional<HelloStatus> read_hello_reply(std::string_view frame);

}  // namespace hccl::net
