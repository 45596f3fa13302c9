#include "net/hello.h"

#include "base/process.h"
#include "base/serialize.h"
#include "base/text.h"

namespace hccl::net {
namespace {

// Of the control protocol. Both ends must have the same.
constexpr uint16_t kProtocolVersion = 3;

// These two layouts never change, so that any two releases can tell that their protocol versions differ.
struct Hello {
  uint32_t magic;
  uint32_t protocol_version;
  Secret secret;
  int64_t target_rank;
};

struct HelloReply {
  uint32_t magic;
  uint16_t protocol_version;
  uint16_t status;
};

}  // namespace

Secret random_secret() { return {random_word(), random_word()}; }

Secret secret_from(std::string_view words) { return {fingerprint(words), fingerprint(fmt::format("{}hccl", words))}; }

std::string make_hello(const Secret& secret, int target_rank) {
  return encode(Hello{kMagic, kProtocolVersion, secret, target_rank});
}

std::optional<HelloStatus> check_hello(std::string_view frame, const Secret& secret, int target_rank) {
  if (frame.size() != sizeof(Hello)) return std::nullopt;
  const auto hello = Reader(frame).get<Hello>();
  if (hello.magic != kMagic) return std::nullopt;
  if (hello.secret != secret) return HelloStatus::kWrongJob;
  if (hello.target_rank != target_rank) return HelloStatus::kWrongRank;
  if (hello.protocol_version != kProtocolVersion) return HelloStatus::kWrongVersion;
  return HelloStatus::kAccepted;
}

std::string make_hello_reply(HelloStatus status) {
  return encode(HelloReply{kMagic, kProtocolVersion, static_cast<uint16_t>(status)});
}

std::optional<HelloStatus> read_hello_reply(std::string_view frame) {
  if (frame.size() != sizeof(HelloReply)) return std::nullopt;
  const auto answer = Reader(frame).get<HelloReply>();
  if (answer.magic != kMagic || answer.status > static_cast<uint16_t>(HelloStatus::kWrongVersion)) {
    return std::nullopt;
  }
  return static_cast<HelloStatus>(answer.status);
}

}  // namespace hccl::net
