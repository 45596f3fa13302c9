#include <sys/socket.h>

#include "fuzz/targets.h"
#include "verbs/offer.h"
#include "verbs/protocol.h"

namespace hccl::fuzz {

void handshake(std::string_view input) {
  static const net::Address kAddress = net::Address::local(net::random_secret()[0]);
  net::Acceptor acceptor(net::Listener(kAddress), kSecret, 0);
  int error_number = 0;
  const Fd caller = net::start_connecting(kAddress, {}, SOCK_STREAM, error_number);
  send(caller.get(), input.data(), input.size(), 0);
  for (int turn = 0; turn < 4; ++turn) {
    net::Poller poller({});
    acceptor.add_waits(poller);
    poller.wait();
    // Nobody gets in without the secret.
    require(acceptor.advance(poller).empty() || input.find(encode(kSecret)) != std::string_view::npos);
  }
  net::read_hello_reply(input);
}

void frames(std::string_view input) {
  control::ControlConnection line =
      control::ControlConnection(std::make_shared<tcp::ResumableSocket>(socket_with(input)));
  for (net::Packet packet = line.receive().value(); !packet.bytes.empty(); packet = line.receive().value()) {
    require(packet.bytes.size() <= net::kMaxControlPacketBytes);
  }
}

// The first input of a ResumableSocket on a new socket is the peer's byte count.
void resumption(std::string_view input) {
  tcp::ResumableSocket stream([] {});
  std::array<char, 64> room{};
  for (int turn = 0; turn < 2; ++turn) {
    stream.resume_on(socket_with(input), turn == 1);
    stream.replay();
    iovec piece{room.data(), room.size()};
    require(stream.receive({&piece, 1}) <= room.size());
  }
}

void data(std::string_view input) {
  Reader reader(input);
  const size_t expected = reader.get<uint16_t>();
  const auto shape = reader.get<uint8_t>();
  std::vector<tcp::Rail> rails;
  for (int rail = 0; rail <= shape % 3; ++rail) {
    rails.push_back({std::make_shared<tcp::ResumableSocket>(socket_with(input.substr(3))), 1});
  }
  tcp::TcpInlet inlet(rails, kMaxFuzzedMessageBytes);
  std::vector<std::byte> destination(expected);
  while (const platform::Message* message = inlet.peek(expected, shape < 128 ? destination.data() : nullptr)) {
    require(message->bytes <= kMaxFuzzedMessageBytes);
    const std::vector<std::byte> copy(message->data, message->data + message->bytes);
    engine::Signature(message->label).describe();
    require(inlet.release());
  }
}

void verbs_offer(std::string_view input) {
  const verbs::Offer offer = verbs::parse_offer(input);
  require(verbs::pair_ports(offer.ports, offer.ports).size() <= verbs::kMaxRails);
}

}  // namespace hccl::fuzz
