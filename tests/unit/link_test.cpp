// The conformance suite: what the engine may assume of any transport. One thread plays all ranks.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <thread>

#include "base/mapping.h"
#include "platform/link/failover_transport.h"
#include "platform/link/fan_out.h"
#include "shm/shm_transport.h"
#include "support/environment.h"
#include "support/reference.h"
#include "tcp/tcp_transport.h"
#include "topology/buffer_sizes.h"
#include "verbs/guest.h"
#include "verbs/verbs_transport.h"

namespace hccl {
namespace {

using namespace std::chrono_literals;

constexpr int kRanks = 3;
constexpr std::array kBothLanes{platform::Lane::kCollective, platform::Lane::kPointToPoint};

// Rank 0 sends, and is connected to each of the others.
struct Fabric {
  std::optional<test::Spy> spy;
  Settings settings = read_settings();
  std::array<platform::Doorbell, kRanks> doorbells;
  std::vector<std::shared_ptr<platform::Transport>> transports;
  size_t max_message_bytes = 0;
};

struct Variant {
  enum class Medium { kMemory, kSockets, kSoftRoce, kAdded };

  std::string name;
  std::function<void(Fabric&)> connect;
  Medium medium = Medium::kMemory;
};

// With an unknown process id, the reader refuses every zero-copy (CMA) send of plain memory.
void connect_shm(Fabric& fabric, Protocols protocols, bool crowded, pid_t process) {
  Settings settings = fabric.settings;
  settings.protocols = protocols;
  settings.single_copy = SingleCopy::kOn;
  const topology::LinkBufferSizes limits =
      topology::link_buffer_sizes(topology::Graph(topology::Graph::one_host(kRanks)), settings);
  fabric.max_message_bytes = limits.message_bytes;
  const shm::PoolUse use{crowded ? limits.pool_bytes : limits.max_pool_bytes, crowded};
  std::vector<std::shared_ptr<shm::ShmTransport>> all;
  for (platform::Doorbell& doorbell : fabric.doorbells) {
    const shm::Layout layout({0, 1, 2}, limits.slot_bytes, limits.max_pool_bytes);
    all.push_back(std::make_shared<shm::ShmTransport>(static_cast<int>(all.size()), layout, settings, use, doorbell));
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

size_t max_message_bytes() {
  return topology::link_buffer_sizes(topology::Graph(topology::Graph::one_host(kRanks)), read_settings()).slot_bytes;
}

std::array<Fd, 2> socket_pair() {
  const Fd::Adoption adoption;
  std::array<int, 2> ends{};
  check_system(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "make a pair of sockets");
  return {adoption.adopt(ends[0]), adoption.adopt(ends[1])};
}

void connect_tcp(Fabric& fabric, std::initializer_list<double> speeds) {
  fabric.max_message_bytes = max_message_bytes();
  std::vector<std::shared_ptr<tcp::TcpTransport>> all;
  for (platform::Doorbell& doorbell : fabric.doorbells) {
    all.push_back(std::make_shared<tcp::TcpTransport>(fabric.max_message_bytes, doorbell));
  }
  for (const size_t peer : {1U, 2U}) {
    for (const platform::Lane lane : kBothLanes) {
      std::array<std::vector<tcp::Rail>, 2> rails;
      for (const double speed : speeds) {
        std::array<Fd, 2> sockets = socket_pair();
        for (const size_t end : {0U, 1U}) {
          rails[end].push_back({std::make_shared<tcp::ResumableSocket>(std::move(sockets[end])), speed});
        }
      }
      all[0]->attach(static_cast<int>(peer), lane, std::move(rails[0]));
      all[peer]->attach(0, lane, std::move(rails[1]));
    }
  }
  fabric.transports.assign(all.begin(), all.end());
}

// Takes the steps that the two control threads would.
void build_lane(platform::NetworkTransport& sender, platform::NetworkTransport& receiver, int peer,
                platform::Lane lane) {
  const std::string senders_offer = sender.offer(peer, lane);
  sender.accept(peer, lane, receiver.offer(0, lane));
  receiver.accept(0, lane, senders_offer);
  ASSERT_TRUE(test::eventually([&] { return sender.has_accepted(peer, lane); }));
  ASSERT_TRUE(test::eventually([&] { return receiver.has_accepted(0, lane); }));
  bool sender_is_ready = false;
  bool receiver_is_ready = false;
  ASSERT_TRUE(test::eventually([&] {
    sender_is_ready = sender_is_ready || sender.is_ready(peer, lane);
    receiver_is_ready = receiver_is_ready || receiver.is_ready(0, lane);
    return sender_is_ready && receiver_is_ready;
  }));
  if (!sender.as_failover()) return;
  sender.as_failover()->attach(peer, lane, sender.as_failover()->take_path(peer, lane));
  receiver.as_failover()->attach(0, lane, receiver.as_failover()->take_path(0, lane));
}

void connect_network(Fabric& fabric, std::string_view name, const platform::TransportOpener& open_transport) {
  fabric.max_message_bytes = max_message_bytes();
  std::vector<std::shared_ptr<platform::NetworkTransport>> all;
  for (platform::Doorbell& doorbell : fabric.doorbells) {
    all.push_back(open_transport({name, static_cast<int>(all.size()), fabric.max_message_bytes, topology::kLinkSlots,
                                  fabric.settings, doorbell}));
  }
  for (const int peer : {1, 2}) {
    for (const platform::Lane lane : kBothLanes) build_lane(*all[0], *all[static_cast<size_t>(peer)], peer, lane);
  }
  fabric.transports.assign(all.begin(), all.end());
}

void connect_verbs(Fabric& fabric, const char* senders_devices, const char* receivers_devices) {
  connect_network(fabric, "verbs", [&](const platform::NetworkTransport::Setup& setup) {
    VerbsSettings settings = setup.settings.verbs;
    settings.hcas = setup.rank == 0 ? senders_devices : receivers_devices;
    auto ports = std::make_shared<verbs::Ports>(settings, [](const std::string&) { return 0; });
    return std::make_unique<verbs::VerbsTransport>(setup, ports);
  });
}

std::vector<Variant> with_added_transports(std::vector<Variant> variants) {
  for (const std::string& name : added_transport_names()) {
    variants.push_back({name, [name](Fabric& fabric) { connect_network(fabric, name, platform::open_added_transport); },
                        Variant::Medium::kAdded});
  }
  return variants;
}

const std::vector<Variant> kVariants = with_added_transports({
    {"shm", [](Fabric& fabric) { connect_shm(fabric, {}, false, getpid()); }},
    {"shm_crowded", [](Fabric& fabric) { connect_shm(fabric, {}, true, getpid()); }},
    {"shm_shortest_slots",
     [](Fabric& fabric) {
       fabric.settings.pool_bytes = 1;
       connect_shm(fabric, {}, false, getpid());
     }},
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
    {"tcp", [](Fabric& fabric) { connect_tcp(fabric, {1}); }, Variant::Medium::kSockets},
    {"tcp_three_rails",
     [](Fabric& fabric) {
       connect_tcp(fabric, {5, 3, 1});
     },
     Variant::Medium::kSockets},
    {"verbs", [](Fabric& fabric) { connect_verbs(fabric, "rxe0", "rxe1"); }, Variant::Medium::kSoftRoce},
    {"verbs_two_rails", [](Fabric& fabric) { connect_verbs(fabric, "rxe0,rxe1", "rxe1,rxe0"); },
     Variant::Medium::kSoftRoce},
    {"verbs_small_device",
     [](Fabric& fabric) {
       fabric.spy.emplace().shrink_devices();
       connect_verbs(fabric, "rxe0", "rxe1");
     },
     Variant::Medium::kSoftRoce},
});

// A message's label is its seed and its size.
std::vector<std::byte> content_of(platform::Label label) {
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
  void SetUp() override {
    if (is_on(Variant::Medium::kSoftRoce) && !test::is_in_guest()) {
      GTEST_SKIP() << "needs Soft-RoCE devices; verbs.soft_roce runs it";
    }
    kVariants[GetParam()].connect(fabric_);
  }

  static bool is_on(Variant::Medium medium) { return kVariants[GetParam()].medium == medium; }

  platform::Transport& transport(int rank) { return *fabric_.transports[static_cast<size_t>(rank)]; }
  platform::Inlet& inlet(int rank, platform::Lane lane = platform::Lane::kCollective) {
    return transport(rank).inlet(0, lane);
  }

  platform::Outlet& outlet(const std::vector<int>& peers, platform::Lane lane = platform::Lane::kCollective) {
    if (peers.size() == 1 || transport(0).capabilities().fans_out) return transport(0).outlet(peers, lane);
    std::vector<platform::Outlet*> outlets;
    for (const int peer : peers) outlets.push_back(&outlet({peer}, lane));
    return spreads_.try_emplace({peers, lane}, outlets).first->second;
  }

  // In shared memory that is at once. A network takes its time, during which the sender pushes what it has queued.
  bool soon(const std::function<bool()>& condition, Duration timeout = 30s) {
    for (const test::Stopwatch watch; !condition(); std::this_thread::yield()) {
      if (is_on(Variant::Medium::kMemory) || watch.elapsed() > timeout) return false;
      for (const platform::Lane lane : kBothLanes) {
        if (fabric_.transports[0]) outlet({1, 2}, lane).flush();
      }
    }
    return true;
  }
  bool flushes(platform::Outlet& outlet) {
    return soon([&] { return outlet.flush() == platform::Progress::kDone; });
  }

  static bool send(platform::Outlet& outlet, platform::Label label) {
    std::byte* slot = outlet.reserve(label.high);
    if (!slot) return false;
    std::ranges::copy(content_of(label), slot);
    outlet.commit(label);
    return true;
  }

  // Gives false if the link cannot send that memory zero-copy.
  static bool try_zero_copy(platform::Outlet& outlet, std::byte* memory, platform::Label label,
                            platform::Outlet::PayloadHint hint = platform::Outlet::PayloadHint::kResult) {
    std::ranges::copy(content_of(label), memory);
    if (outlet.try_zero_copy({memory, label.high}, hint) != platform::Outlet::ZeroCopy::kAccepted) return false;
    outlet.commit(label);
    return true;
  }

  static bool is_right(const platform::Message& message, platform::Label label) {
    const std::vector<std::byte> content = content_of(label);
    return message.label == label && message.bytes == label.high &&
           (content.empty() || std::memcmp(message.data, content.data(), content.size()) == 0);
  }

  // Messages with an even seed are given a destination for a zero-copy receive.
  testing::AssertionResult receives(platform::Inlet& inlet, platform::Label label) {
    const platform::Message* message = nullptr;
    if (!soon([&] { return message = inlet.peek(label.high, label.low % 2 == 0 ? destination_.data() : nullptr); })) {
      return testing::AssertionFailure() << "message " << label.low << " is not there";
    }
    const bool was_right = is_right(*message, label);
    return inlet.release() && was_right ? testing::AssertionSuccess()
                                        : testing::AssertionFailure() << "message " << label.low << " is wrong";
  }

  // How many fit while nobody reads.
  int fill(platform::Outlet& outlet, platform::Label label) {
    int sent = 0;
    while (sent < 10000 && soon([&] { return send(outlet, label); }, sent < topology::kLinkSlots ? 30s : 100ms)) ++sent;
    return sent;
  }

  // Long enough for any link to send from it, or receive into it, zero-copy.
  static constexpr size_t kBufferBytes = 512 << 10;
  using SharedMemory = std::unique_ptr<std::byte, hcclResult_t (*)(void*)>;
  static SharedMemory allocate_shared() {
    void* memory = nullptr;
    EXPECT_OK(hcclMemAlloc(&memory, kBufferBytes));
    return {static_cast<std::byte*>(memory), hcclMemFree};
  }

  std::vector<std::byte> destination_{kBufferBytes};
  Fabric fabric_;
  std::map<std::pair<std::vector<int>, platform::Lane>, platform::FanOutOutlet> spreads_;
};

TEST_P(Link, KeepsOrderAndAlwaysHasItsSlotsUnderRandomTraffic) {
  std::mt19937_64 random(GetParam());
  const std::array<std::vector<int>, 3> audiences{{{1}, {2}, {1, 2}}};
  std::array<std::deque<platform::Label>, kRanks> unread;
  const uint64_t turns = is_on(Variant::Medium::kSoftRoce) && !test::is_full_run() ? 800 : 20000;
  for (uint64_t number = 0; number < turns; ++number) {
    if (random() % 5 < 2) {
      const std::vector<int>& peers = audiences[random() % audiences.size()];
      const platform::Label label{number, random() % 16 == 0
                                              ? fabric_.max_message_bytes
                                              : random() % (fabric_.max_message_bytes + 1) >> random() % 14};
      bool is_sent = false;
      ASSERT_TRUE(soon([&] {
        is_sent = send(outlet(peers), label);
        return is_sent ||
               unread[static_cast<size_t>(outlet(peers).awaited_peer())].size() >= size_t{topology::kLinkSlots};
      }));
      for (const int peer : peers) {
        if (is_sent) unread[static_cast<size_t>(peer)].push_back(label);
      }
    } else if (const size_t rank = 1 + random() % 2; unread[rank].empty()) {
      ASSERT_EQ(inlet(static_cast<int>(rank)).peek(0, nullptr), nullptr);
    } else {
      ASSERT_TRUE(receives(inlet(static_cast<int>(rank)), unread[rank].front()));
      unread[rank].pop_front();
    }
  }
}

TEST_P(Link, HoldsTwiceAsManyHalfMessagesWhateverWentBefore) {
  for (const uint64_t earlier : {0U, 7U, 3U}) {
    for (uint64_t number = 0; number < earlier; ++number) {
      const platform::Label label{number, std::min<size_t>(fabric_.max_message_bytes, 2200)};
      ASSERT_TRUE(soon([&] { return send(outlet({1}), label); }) && receives(inlet(1), label));
    }
    for (const size_t bytes : {fabric_.max_message_bytes / 2, std::min<size_t>(fabric_.max_message_bytes / 2, 1000)}) {
      for (uint64_t number = 0; number < 2 * topology::kLinkSlots; ++number) {
        ASSERT_TRUE(soon([&] { return send(outlet({1}), {number, bytes}); }));
      }
      for (uint64_t number = 0; number < 2 * topology::kLinkSlots; ++number) {
        ASSERT_TRUE(receives(inlet(1), {number, bytes}));
      }
    }
  }
}

TEST_P(Link, AFullLinkBlocksNoOtherPeerOrLane) {
  const platform::Label label{1, fabric_.max_message_bytes};
  const int sent = fill(outlet({1}), label);
  EXPECT_TRUE(sent >= topology::kLinkSlots && sent < 10000);
  EXPECT_EQ(outlet({1}).awaited_peer(), 1);
  EXPECT_TRUE(send(outlet({2}), label) && send(outlet({1}, platform::Lane::kPointToPoint), label));
  EXPECT_TRUE(receives(inlet(1, platform::Lane::kPointToPoint), label));
}

TEST_P(Link, AFlushedCopyOutlivesItsSender) {
  const platform::Label label{2, fabric_.max_message_bytes};
  ASSERT_TRUE(send(outlet({1}), label) && flushes(outlet({1})));
  fabric_.transports[0].reset();
  EXPECT_TRUE(receives(inlet(1), label));
}

TEST_P(Link, WakesOnlyAReceiverThatSleeps) {
  const std::array sleeper{&fabric_.doorbells[1]};
  ASSERT_TRUE(send(outlet({1}), {1, 8}) && receives(inlet(1), {1, 8}));
  EXPECT_FALSE(platform::Doorbell::sleep(sleeper, {}));
  for (const uint64_t number : {2U, 3U}) {
    sleeper[0]->set_armed(true);
    ASSERT_EQ(inlet(1).peek(8, nullptr), nullptr);
    EXPECT_FALSE(platform::Doorbell::sleep(sleeper, {}));
    ASSERT_TRUE(flushes(outlet({1})) && send(outlet({1}), {number, 8}));
    EXPECT_TRUE(platform::Doorbell::sleep(sleeper, 30s));
    sleeper[0]->set_armed(false);
    ASSERT_TRUE(receives(inlet(1), {number, 8}));
  }
}

TEST_P(Link, WakesASenderThatWaitsUnderBackpressure) {
  const platform::Label label{1, fabric_.max_message_bytes};
  const int sent = fill(outlet({1}), label);
  const std::array sleeper{&fabric_.doorbells.front()};
  sleeper[0]->set_armed(true);
  ASSERT_FALSE(send(outlet({1}), label));
  // As far as it gets without the sender's help.
  for (int read = 0; read < sent && inlet(1).peek(label.high, nullptr); ++read) ASSERT_TRUE(inlet(1).release());
  EXPECT_TRUE(platform::Doorbell::sleep(sleeper, 30s));
}

TEST_P(Link, DeliversZeroCopySendsAndFlushesOnlyOnceItNeedsTheirBuffersNoMore) {
  const size_t bytes = fabric_.max_message_bytes;
  const SharedMemory shared = allocate_shared();
  std::vector<std::byte> plain(kBufferBytes);
  transport(0).register_buffers({plain, {shared.get(), kBufferBytes}});
  transport(1).register_buffers({{}, destination_});
  const std::array places{plain.data(), shared.get(), &plain[bytes], shared.get() + bytes};
  platform::Outlet& out = outlet({1});
  for (uint64_t index = 0; index < places.size(); ++index) {
    const bool is_zero_copy =
        try_zero_copy(out, places[index], {index, bytes},
                      index < 3 ? platform::Outlet::PayloadHint::kResult : platform::Outlet::PayloadHint::kOperand);
    if (is_on(Variant::Medium::kAdded)) {  // it need not support zero-copy
      ASSERT_TRUE(is_zero_copy || send(out, {index, bytes}));
      continue;
    }
    ASSERT_EQ(is_zero_copy, bytes >= platform::kMinGuaranteedZeroCopyBytes);
    if (!is_zero_copy) return;
  }
  for (uint64_t index = 0; index < places.size(); ++index) {
    if (is_on(Variant::Medium::kMemory)) inlet(1).peek(bytes, nullptr);  // without zero-copy it asks for a copy
    if (out.flush() == platform::Progress::kDone) {
      for (std::byte* place : places) std::memset(place, 0, bytes);
    }
    EXPECT_TRUE(receives(inlet(1), {index, bytes}));
  }
  EXPECT_TRUE(flushes(out));
}

TEST_P(Link, DeliversAFreshResultAndInSharedMemoryAsACopy) {
  const SharedMemory shared = allocate_shared();
  const platform::Label label{0, fabric_.max_message_bytes};
  transport(0).register_buffers({{}, {shared.get(), kBufferBytes}});
  const bool is_zero_copy =
      try_zero_copy(outlet({1}), shared.get(), label, platform::Outlet::PayloadHint::kFreshResult);
  EXPECT_FALSE(is_zero_copy && is_on(Variant::Medium::kMemory));
  ASSERT_TRUE(is_zero_copy || send(outlet({1}), label));
  EXPECT_TRUE(receives(inlet(1), label));
  EXPECT_TRUE(flushes(outlet({1})));
}

TEST_P(Link, ACancelledZeroCopySendIsNeverTakenAsValid) {
  const platform::Label label{4, fabric_.max_message_bytes};
  const SharedMemory shared = allocate_shared();
  const platform::Transport::Buffers buffers{{shared.get(), kBufferBytes}, {}};
  transport(0).register_buffers(buffers);
  const bool is_zero_copy = try_zero_copy(outlet({1, 2}), shared.get(), label);
  ASSERT_TRUE(is_zero_copy || send(outlet({1, 2}), label));
  // One reader has peeked at the message, and the other has not.
  ASSERT_TRUE(soon([&] { return inlet(1).peek(label.high, nullptr); }));
  transport(0).cancel_zero_copy();
  transport(0).deregister_buffers(buffers);
  std::memset(shared.get(), 0, label.high);
  for (const int rank : {1, 2}) {
    const platform::Message* message = nullptr;
    soon([&] { return message = inlet(rank).peek(label.high, nullptr); }, 300ms);
    const bool was_right = message && is_right(*message, label);
    const bool is_trusted = message && inlet(rank).release();
    EXPECT_TRUE(is_trusted ? was_right : is_zero_copy) << "rank " << rank;
  }
}

// Memory that faults on any access once its call has ended. A system call fails on it instead.
class CallBuffer {
 public:
  explicit CallBuffer(size_t bytes) : memory_(bytes) {}

  std::span<std::byte> bytes() const { return {memory_.data(), memory_.size()}; }
  void end_call() const { ASSERT_EQ(mprotect(memory_.data(), memory_.size(), PROT_NONE), 0); }

 private:
  Mapping memory_;
};

// The sender is not driven meanwhile, so on a socket the receive stops in the middle of a message.
TEST_P(Link, TouchesNoReceiveBufferAfterAFailedCall) {
  const platform::Label label{2, fabric_.max_message_bytes};
  const platform::Transport::Buffers buffers{{}, destination_};
  const int sent = fill(outlet({1}), label);
  transport(1).register_buffers(buffers);
  for (int read = 1; read < sent && inlet(1).peek(label.high, destination_.data()); ++read) {
    ASSERT_TRUE(inlet(1).release());
  }
  inlet(1).peek(label.high, destination_.data());
  transport(1).cancel_zero_copy();
  transport(1).deregister_buffers(buffers);
  std::ranges::fill(destination_, std::byte{0x5a});

  soon([&] { return inlet(1).peek(0, nullptr); }, 300ms);
  EXPECT_EQ(std::ranges::count(destination_, std::byte{0x5a}), std::ssize(destination_));
}

TEST_P(Link, TouchesNoReceiveBufferAfterItsRelease) {
  const platform::Label label{2, fabric_.max_message_bytes};
  const platform::Transport::Buffers buffers{{}, destination_};
  transport(1).register_buffers(buffers);
  ASSERT_TRUE(send(outlet({1}), label) && receives(inlet(1), label));
  ASSERT_EQ(inlet(1).peek(0, nullptr), nullptr);
  transport(1).deregister_buffers(buffers);
  std::ranges::fill(destination_, std::byte{0x5a});

  const platform::Label next{3, label.high};
  ASSERT_TRUE(soon([&] { return send(outlet({1}), next); }) && receives(inlet(1), next));
  EXPECT_EQ(std::ranges::count(destination_, std::byte{0x5a}), std::ssize(destination_));
}

// The zero-copy sends exceed what a socket takes, so some are still queued.
TEST_P(Link, TouchesNoZeroCopySourceAfterAFailedCall) {
  const platform::Label label{3, fabric_.max_message_bytes};
  const CallBuffer buffer(kBufferBytes);
  const platform::Transport::Buffers buffers{buffer.bytes(), {}};
  transport(0).register_buffers(buffers);
  int zero_copy_sends = 0;
  while (zero_copy_sends < 1000 && try_zero_copy(outlet({1}), buffer.bytes().data(), label)) ++zero_copy_sends;
  transport(0).cancel_zero_copy();
  transport(0).deregister_buffers(buffers);
  buffer.end_call();

  for (int turn = 0; turn < 2 * zero_copy_sends + 2; ++turn) {
    outlet({1}).progress();
    outlet({1}).flush();
    const platform::Message* const message = inlet(1).peek(label.high, nullptr);
    const bool was_right = message && is_right(*message, label);
    EXPECT_TRUE(!message || !inlet(1).release() || was_right);
  }
  const auto link_error = transport(0).find_link_error();
  EXPECT_FALSE(link_error && link_error->is_callers_fault);
}

TEST_P(Link, TouchesNoZeroCopySourceAfterAFlush) {
  const platform::Label label{3, fabric_.max_message_bytes};
  const CallBuffer buffer(kBufferBytes);
  const platform::Transport::Buffers buffers{buffer.bytes(), {}};
  transport(0).register_buffers(buffers);
  ASSERT_TRUE(try_zero_copy(outlet({1}), buffer.bytes().data(), label) || send(outlet({1}), label));
  // A reader that cannot read zero-copy asks for a copy.
  if (is_on(Variant::Medium::kMemory)) inlet(1).peek(label.high, nullptr);
  outlet({1}).flush();
  ASSERT_TRUE(receives(inlet(1), label) && flushes(outlet({1})));
  transport(0).deregister_buffers(buffers);
  buffer.end_call();

  for (uint64_t number = 0; number < 20; ++number) {
    const platform::Label next{number, label.high};
    ASSERT_TRUE(soon([&] { return send(outlet({1}), next); }) && receives(inlet(1), next));
  }
}

INSTANTIATE_TEST_SUITE_P(Transport, Link, testing::Range<size_t>(0, kVariants.size()),
                         [](const auto& index) { return kVariants[index.param].name; });

}  // namespace
}  // namespace hccl
