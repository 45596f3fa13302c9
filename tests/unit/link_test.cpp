// The conformance suite: what the engine may assume of any transport. One thread plays all ranks.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <random>

#include "shm/shm_transport.h"
#include "support/environment.h"
#include "support/reference.h"
#include "topology/link_limits.h"

namespace hccl {
namespace {

constexpr int kRanks = 3;

struct Fabric {
  std::array<Doorbell, kRanks> doorbells;
  std::vector<std::shared_ptr<Transport>> transports;
  size_t longest_message = 0;
};

struct Variant {
  const char* name;
  void (*connect)(Fabric&);
};

// With an unknown process id, every loan of plain memory is refused by its reader.
void connect_shm(Fabric& fabric, Protocols protocols, bool crowded, pid_t process) {
  Settings settings = read_settings();
  settings.protocols = protocols;
  settings.single_copy = SingleCopy::kOn;
  const LinkLimits limits = link_limits(Graph(Graph::one_host(kRanks)), settings);
  fabric.longest_message = limits.message_bytes;
  std::vector<std::shared_ptr<shm::ShmTransport>> all;
  for (Doorbell& doorbell : fabric.doorbells) {
    const shm::Layout layout({0, 1, 2}, limits.slot_bytes, limits.pool_bytes);
    all.push_back(
        std::make_shared<shm::ShmTransport>(static_cast<int>(all.size()), layout, settings, crowded, doorbell));
  }
  const auto copy = [](int descriptor) {
    return Fd::open("duplicate", [&] { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); });
  };
  for (size_t peer = 0; peer < all.size(); ++peer) {
    const auto [segment, heap, doorbell] = all[peer]->descriptors_for_peers();
    for (const auto& transport : all) {
      if (transport != all[peer]) {
        transport->attach(static_cast<int>(peer), {copy(segment), copy(heap), copy(doorbell), process});
      }
    }
  }
  fabric.transports.assign(all.begin(), all.end());
}

constexpr auto kVariants = std::to_array<Variant>({
    {"shm", [](Fabric& fabric) { connect_shm(fabric, {}, false, getpid()); }},
    {"shm_crowded", [](Fabric& fabric) { connect_shm(fabric, {}, true, getpid()); }},
    {"shm_without_attach", [](Fabric& fabric) { connect_shm(fabric, {}, false, 0); }},
    {"shm_ll",
     [](Fabric& fabric) {
       connect_shm(fabric, {true, false, false}, false, getpid());
     }},
    {"shm_ll128",
     [](Fabric& fabric) {
       connect_shm(fabric, {false, true, false}, false, getpid());
     }},
    {"shm_simple",
     [](Fabric& fabric) {
       connect_shm(fabric, {false, false, true}, false, getpid());
     }},
});

// A message's label is its seed and its size.
std::vector<std::byte> content_of(Label label) {
  std::vector<std::byte> bytes(label.high + 8);
  for (size_t at = 0; at < label.high; at += 8) {
    const uint64_t word = test::mix(label.low, at);
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(label.high);
  return bytes;
}

class Link : public testing::TestWithParam<size_t> {
 protected:
  Link() { kVariants[GetParam()].connect(fabric_); }

  Outlet& outlet(const std::vector<int>& peers, Lane lane = Lane::kCollective) {
    return fabric_.transports[0]->outlet(peers, lane);
  }
  Inlet& inlet(int rank, Lane lane = Lane::kCollective) {
    return fabric_.transports[static_cast<size_t>(rank)]->inlet(0, lane);
  }

  static bool send(Outlet& outlet, Label label) {
    std::byte* slot = outlet.reserve(label.high);
    if (!slot) return false;
    std::ranges::copy(content_of(label), slot);
    outlet.commit(label);
    return true;
  }

  static testing::AssertionResult receives(Inlet& inlet, Label label) {
    std::vector<std::byte> landing(label.high);
    const Message* message = inlet.peek(label.high, label.low % 2 == 0 ? landing.data() : nullptr);
    if (!message) return testing::AssertionFailure() << "message " << label.low << " is not there";
    const bool is_right =
        message->label == label && std::ranges::equal(std::span(message->data, message->bytes), content_of(label));
    return inlet.release() && is_right ? testing::AssertionSuccess()
                                       : testing::AssertionFailure() << "message " << label.low << " is wrong";
  }

  // Gives false if the link does not take loans of that memory.
  static bool lend(Outlet& outlet, std::byte* memory, Label label) {
    std::ranges::copy(content_of(label), memory);
    if (outlet.offer({memory, label.high}, true) != Outlet::Offer::kAccepted) return false;
    outlet.commit(label);
    return true;
  }

  Fabric fabric_;
};

TEST_P(Link, KeepsOrderAndAlwaysHasItsSlotsUnderRandomTraffic) {
  std::mt19937_64 random(GetParam());
  const std::array<std::vector<int>, 3> audiences{{{1}, {2}, {1, 2}}};
  std::array<std::deque<Label>, kRanks> unread;
  for (uint64_t number = 0; number < 20000; ++number) {
    if (random() % 5 < 2) {
      const std::vector<int>& peers = audiences[random() % audiences.size()];
      const Label label{number, random() % 16 == 0 ? fabric_.longest_message
                                                   : random() % (fabric_.longest_message + 1) >> random() % 14};
      if (send(outlet(peers), label)) {
        for (const int peer : peers) unread[static_cast<size_t>(peer)].push_back(label);
      } else {
        ASSERT_GE(unread[static_cast<size_t>(outlet(peers).awaited_peer())].size(), size_t{kLinkSlots});
      }
    } else if (const size_t rank = 1 + random() % 2; unread[rank].empty()) {
      ASSERT_EQ(inlet(static_cast<int>(rank)).peek(0, nullptr), nullptr);
    } else {
      ASSERT_TRUE(receives(inlet(static_cast<int>(rank)), unread[rank].front()));
      unread[rank].pop_front();
    }
  }
}

TEST_P(Link, AFullLinkBlocksNoOtherPeerOrLane) {
  const Label label{1, fabric_.longest_message};
  int sent = 0;
  while (sent < 10000 && send(outlet({1}), label)) ++sent;
  EXPECT_TRUE(sent >= kLinkSlots && sent < 10000);
  EXPECT_EQ(outlet({1}).awaited_peer(), 1);
  EXPECT_TRUE(send(outlet({2}), label) && send(outlet({1}, Lane::kPointToPoint), label));
  EXPECT_TRUE(receives(inlet(1, Lane::kPointToPoint), label));
}

TEST_P(Link, ASentCopyOutlivesItsSender) {
  const Label label{2, fabric_.longest_message};
  ASSERT_TRUE(send(outlet({1}), label));
  fabric_.transports[0].reset();
  EXPECT_TRUE(receives(inlet(1), label));
}

TEST_P(Link, RingsOnlyASleeper) {
  const std::array sleeper{&fabric_.doorbells[1]};
  ASSERT_TRUE(send(outlet({1}), {1, 8}));
  EXPECT_FALSE(Doorbell::sleep(sleeper, {}));
  sleeper[0]->set_armed(true);
  ASSERT_TRUE(send(outlet({1}), {2, 8}));
  EXPECT_TRUE(Doorbell::sleep(sleeper, {}));
}

TEST_P(Link, DeliversLoansAndSettlesOnlyOnceTheyAreRead) {
  const size_t bytes = fabric_.longest_message;
  void* shared = nullptr;
  ASSERT_OK(hcclMemAlloc(&shared, bytes));
  const std::unique_ptr<void, hcclResult_t (*)(void*)> owner(shared, hcclMemFree);
  std::vector<std::byte> plain(2 * bytes);
  const std::array places{plain.data(), static_cast<std::byte*>(shared), &plain[bytes]};
  Outlet& out = outlet({1});
  for (uint64_t index = 0; index < places.size(); ++index) {
    ASSERT_EQ(lend(out, places[index], {index, bytes}), bytes >= kShortestLoan);
    if (bytes < kShortestLoan) return;
  }
  for (uint64_t index = 0; index < places.size(); ++index) {
    inlet(1).peek(bytes, nullptr);  // a reader that cannot take the loan asks for a copy
    EXPECT_NE(out.settle(), Progress::kDone);
    EXPECT_TRUE(receives(inlet(1), {index, bytes}));
  }
  EXPECT_EQ(out.settle(), Progress::kDone);
}

TEST_P(Link, AWithdrawnLoanIsNotTrusted) {
  const Label label{4, fabric_.longest_message};
  void* shared = nullptr;
  ASSERT_OK(hcclMemAlloc(&shared, label.high));
  const bool is_lent = lend(outlet({1}), static_cast<std::byte*>(shared), label);
  ASSERT_TRUE(is_lent || send(outlet({1}), label));
  ASSERT_NE(inlet(1).peek(label.high, nullptr), nullptr);
  fabric_.transports[0]->withdraw_loans();
  ASSERT_OK(hcclMemFree(shared));
  EXPECT_EQ(inlet(1).release(), !is_lent);
}

INSTANTIATE_TEST_SUITE_P(Transport, Link, testing::Range<size_t>(0, kVariants.size()),
                         [](const auto& index) { return kVariants[index.param].name; });

}  // namespace
}  // namespace hccl
