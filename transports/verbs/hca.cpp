#include "verbs/hca.h"

#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include "base/mapping.h"
#include "verbs/protocol.h"

namespace hccl::verbs {
namespace {

ibv_context* open_context(ibv_device& hca) {
  ibv_context* const context = library().open_device(&hca);
  if (!context) throw system_error("open it", errno);
  return context;
}

size_t kibibytes_pinned() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmPin:";) continue;
  size_t pinned = 0;
  status >> pinned;
  return pinned;
}

// Tables have holes, and reading one fails in a way that depends on the driver.
std::vector<GidEntry> valid_gids(const Port& port) {
  std::vector<GidEntry> table;
  for (int index = 0; index < std::min(port.attributes.gid_tbl_len, UINT8_MAX + 1); ++index) {
    ibv_gid_entry entry{};
    const auto place = static_cast<uint8_t>(index);
    if (library().query_gid(port.hca->context(), port.number, place, &entry, 0, sizeof entry) != 0) continue;
    const LinkLayer fabric = entry.gid_type == IBV_GID_TYPE_ROCE_V2   ? LinkLayer::kRoceV2
                             : entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? LinkLayer::kRoceV1
                                                                      : LinkLayer::kInfiniBand;
    if (const Gid gid = std::bit_cast<Gid>(entry.gid); gid != Gid()) table.push_back({place, fabric, gid});
  }
  return table;
}

}  // namespace

Hca::Hca(ibv_device& hca)
    : context_(open_context(hca)),
      commands_(context_->cmd_fd),
      events_(context_->async_fd),
      domain_(library().alloc_pd(context())) {
  if (!domain_) throw system_error("allocate a protection domain", errno);
  if (const int error = library().query_device(context(), &limits_)) throw system_error("read its limits", error);
  if (limits_.max_qp_wr < kReceiveDepth || limits_.max_cqe < 2 * kReceiveDepth) {
    throw Error(hcclSystemError, "its queues hold {} requests and {} completions, and a link needs {} and {}",
                limits_.max_qp_wr, limits_.max_cqe, kReceiveDepth, 2 * kReceiveDepth);
  }
  if (limits_.max_qp_rd_atom < 1 || limits_.max_qp_init_rd_atom < 1) {
    throw Error(hcclSystemError, "it has no RDMA read");
  }
}

Port::Port(std::shared_ptr<const Hca> its_hca, uint8_t its_number, const VerbsSettings& settings)
    : hca(std::move(its_hca)), number(its_number), name(fmt::format("{}:{}", hca->context()->device->name, number)) {
  if (const int error = library().query_port(hca->context(), number, &attributes)) {
    throw system_error("read its state", error);
  }
  if (attributes.state != IBV_PORT_ACTIVE) throw Error(hcclSystemError, "it is not active");
  if (attributes.max_msg_sz < kMaxPacketBytes) {
    throw Error(hcclSystemError, "its messages hold {} bytes, and a link needs {}", attributes.max_msg_sz,
                kMaxPacketBytes);
  }
  const std::vector<GidEntry> table = valid_gids(*this);
  const bool is_roce = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  address = choose_gid(table, is_roce ? settings : VerbsSettings(), name);
  subnet_bits = subnet_bits_of(address);
}

bool Port::is_active() const {
  ibv_port_attr now{};
  return library().query_port(hca->context(), number, &now) == 0 && now.state == IBV_PORT_ACTIVE;
}

uint32_t Port::megabits() const {
  // Each field has one bit set.
  constexpr std::array<uint32_t, 5> kWires{1, 4, 8, 12, 2};
  constexpr std::array<uint32_t, 8> kMegabitsOnAWire{2000, 4000, 8000, 10000, 13600, 25000, 50000, 100000};
  const auto decode = [](const auto& values, uint8_t field) {
    return values[std::min(static_cast<size_t>(std::countr_zero(field)), values.size() - 1)];
  };
  return decode(kWires, attributes.active_width) * decode(kMegabitsOnAWire, attributes.active_speed);
}

std::string Port::describe_address() const {
  return address.fabric == LinkLayer::kInfiniBand ? fmt::format("LID {} (InfiniBand)", attributes.lid)
                                                  : address.describe();
}

Error pinning_error(std::string_view action, size_t bytes, int error_number) {
  if (error_number != ENOMEM && error_number != EPERM) return system_error(action, error_number);
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const std::string advice = limit.rlim_cur == RLIM_INFINITY
                                 ? "unlimited, so the device or the host has run out"
                                 : fmt::format("{} KiB: raise it with `ulimit -l unlimited`", limit.rlim_cur >> 10);
  const std::string message = std::generic_category().message(error_number);
  return {hcclSystemError,
          "cannot {}: {}. It needs {} KiB of locked memory beside the {} KiB in use, and the limit is {}",
          action,
          message,
          divide_up(bytes, 1024),
          kibibytes_pinned(),
          advice};
}

}  // namespace hccl::verbs
