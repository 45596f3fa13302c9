#include "control/bootstrap/peer_address.h"

#include <cmath>

namespace hccl::control {
namespace {

double read_speed(Reader& reader) {
  const auto speed = reader.get<double>();
  if (!std::isfinite(speed) || speed < 0) throw Malformed();
  return speed;
}

}  // namespace

std::string PeerAddress::encode() const {
  Writer writer;
  writer.put(host).put(port).put(static_cast<uint8_t>(interfaces.size()));
  for (const net::Interface& interface : interfaces) {
    interface.address.write(writer.put(interface.name));
    writer.put(interface.prefix_bits).put(static_cast<uint8_t>(interface.is_last_resort)).put(interface.bytes_per_ns);
  }
  writer.put(static_cast<uint8_t>(transports.size()));
  for (const std::string& name : transports) writer.put(name);
  for (const topology::Nic& nic : rdma_ports) writer.put(nic.name).put(nic.bytes_per_ns);
  return writer.take();
}

PeerAddress PeerAddress::decode(std::string_view payload) {
  Reader reader(payload);
  PeerAddress peer_address{reader.get<int32_t>(), reader.get<uint16_t>()};
  for (auto left = reader.get<uint8_t>(); left > 0; --left) {
    peer_address.interfaces.push_back({std::string(reader.text()), net::Address::read(reader), reader.get<uint8_t>(),
                                       reader.get<uint8_t>() != 0, read_speed(reader)});
  }
  for (auto left = reader.get<uint8_t>(); left > 0; --left) peer_address.transports.emplace_back(reader.text());
  while (!reader.at_end()) peer_address.rdma_ports.push_back({std::string(reader.text()), read_speed(reader)});
  return peer_address;
}

std::vector<net::Address> PeerAddress::addresses() const {
  std::vector<net::Address> found;
  for (const net::Interface& interface : interfaces) found.push_back(interface.address.with_port(port));
  return found;
}

}  // namespace hccl::control
