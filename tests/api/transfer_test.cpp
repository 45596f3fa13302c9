// Endpoints in one process.
#include <sys/mman.h>

#include <fstream>
#include <future>

#include "support/transfer.h"

namespace test {
namespace {

constexpr size_t kSeveralFragments = 7 << 20;

TEST(Transfer, MovesBatchesBetweenPlainMemory) { RangesTrial(kSeveralFragments).run({}, {}); }

TEST(Transfer, MovesBatchesBetweenSharedMemory) { RangesTrial(kSeveralFragments).run({true}, {true}); }

TEST(Transfer, GivesTheSameUnderEachSetting) {
  for (const auto& [name, value] : {std::pair{"HCCL_SINGLE_COPY", "off"},
                                    {"HCCL_TRANSFER_ZERO_COPY", "off"},
                                    {"HCCL_TRANSFER_COMPRESSION", "lz4"},
                                    {"HCCL_TRANSFER_BUFFSIZE", "1"},
                                    {"HCCL_TRANSFER_PIPELINE", "1"},
                                    {"HCCL_TRANSFER_THREADS", "1"},
                                    {"HCCL_PROTO", "ll"}}) {
    SCOPED_TRACE(name);
    const ScopedVariable setting(name, value);
    RangesTrial(3 << 20).run({}, {true});
  }
}

TEST(Transfer, EndpointsWithDifferentConfigFilesTakeWhatSuitsBoth) {
  const ScratchFolder folder;
  const std::string config = folder.path() / "hccl.yaml";
  const std::string log = folder.path() / "log";
  std::ofstream(config) << "version: 1\ntransports: [tcp]\nalgo: ring\ntransfer_threads: 3\ntransfer_buffsize: 2\n"
                           "transfer_pipeline: 4\ntransfer_zero_copy: false\ntransfer_compression: lz4\n";
  const ScopedVariable level("HCCL_DEBUG", "INFO");
  const ScopedVariable file("HCCL_DEBUG_FILE", log);
  const Node plain;
  const ScopedVariable setting("HCCL_CONFIG_FILE", config);
  const Node configured;
  hixlPeer_t peer = plain.connect(configured.address());
  EXPECT_EQ(transport_of(peer), "tcp");
  EXPECT_THAT(read_file(log), testing::HasSubstr("over tcp, with lz4"));
  const RangesTrial trial(3 << 20);
  trial.serve(configured, {}, [&] { trial.initiate(plain, {}, peer); });
}

// Two endpoints with a buffer each.
class Endpoints : public testing::Test {
 protected:
  hixlRange_t whole() const { return {ours_.data(), key_, 0, ours_.size()}; }
  hcclResult_t write(const std::vector<hixlRange_t>& ranges) const {
    return hixlWrite(peer_, ranges.data(), ranges.size(), "note", 4, nullptr);
  }
  hcclResult_t read(const std::vector<hixlRange_t>& ranges) const {
    return hixlRead(peer_, ranges.data(), ranges.size(), "note", 4, nullptr);
  }
  void expect_no_harm() const {
    EXPECT_TRUE(ours_.holds(our_bytes_));
    EXPECT_TRUE(theirs_.holds(their_bytes_));
    EXPECT_FALSE(target_.has_note());
    EXPECT_OK(hixlPeerQuery(peer_));
  }

  const Bytes our_bytes_ = pattern(kSeveralFragments, 1);
  const Bytes their_bytes_ = pattern(kSeveralFragments, 2);
  const Buffer ours_{our_bytes_};
  const Buffer theirs_{their_bytes_};
  Node initiator_;
  Node target_;
  hixlKey_t own_key_ = initiator_.add(ours_, kAllRights, "ours");
  hixlKey_t key_ = target_.add(theirs_, kAllRights, "theirs");
  hixlPeer_t peer_ = initiator_.connect(target_.address());
};

TEST_F(Endpoints, ANotificationComesAfterTheData) {
  const hixlRange_t range = whole();
  hixlTransfer_t transfer = nullptr;
  ASSERT_OK(hixlWrite(peer_, &range, 1, "a\0b", 3, &transfer));
  EXPECT_EQ(target_.take_note(), std::string("a\0b", 3));
  EXPECT_TRUE(theirs_.holds(our_bytes_));
  EXPECT_OK(hixlTransferWait(transfer, INFINITY));
  EXPECT_OK(hixlTransferWait(transfer, 0));
  EXPECT_OK(hixlTransferDestroy(transfer));
  EXPECT_EQ(hixlTransferWait(transfer, 0), hcclInvalidArgument);
}

TEST_F(Endpoints, AReadsNotificationFreesTheSource) {
  const hixlRange_t range = whole();
  hixlTransfer_t transfer = nullptr;
  ASSERT_OK(hixlRead(peer_, &range, 1, "read", 4, &transfer));
  EXPECT_EQ(target_.take_note(), "read");
  EXPECT_OK(hixlDeregister(target_.get(), key_));
  std::fill_n(theirs_.data(), theirs_.size(), 0);
  EXPECT_OK(hixlTransferDestroy(transfer));
  EXPECT_TRUE(ours_.holds(their_bytes_));
}

TEST_F(Endpoints, AWriteDoesNotOvertakeARead) {
  const Buffer other(pattern(kSeveralFragments, 3));
  const hixlKey_t other_key = initiator_.add(other);
  const hixlRange_t range = whole();
  hixlTransfer_t transfer = nullptr;
  ASSERT_OK(hixlRead(peer_, &range, 1, nullptr, 0, &transfer));
  EXPECT_OK(write({{other.data(), key_, other.size() - 100, 100}}));
  EXPECT_OK(hixlTransferDestroy(transfer));
  EXPECT_TRUE(ours_.holds(their_bytes_));
  EXPECT_OK(hixlDeregister(initiator_.get(), other_key));
}

TEST_F(Endpoints, BothEndsMoveDataAtOnce) {
  ASSERT_OK(notify(peer_, "hello"));
  hixlPeer_t back = nullptr;
  target_.take_note(&back);
  constexpr size_t kHalf = kSeveralFragments / 2;
  const std::array peers{peer_, back};
  const std::array ranges{hixlRange_t{ours_.data(), key_, kHalf, kHalf},
                          hixlRange_t{theirs_.data(), look_up(back, "ours"), kHalf, kHalf}};
  on_threads(4, [&](int thread) {
    const auto side = static_cast<size_t>(thread % 2);
    for (int turn = 0; turn < 5; ++turn) EXPECT_OK(hixlWrite(peers[side], &ranges[side], 1, "", 0, nullptr));
  });
  EXPECT_TRUE(std::equal(ours_.data() + kHalf, ours_.data() + 2 * kHalf, their_bytes_.begin()));
  EXPECT_TRUE(std::equal(theirs_.data() + kHalf, theirs_.data() + 2 * kHalf, our_bytes_.begin()));
}

TEST_F(Endpoints, ABadRangeMovesNothingOfItsBatch) {
  for (const size_t bytes : {size_t{10}, kSeveralFragments - 2}) {
    const hixlRange_t good{ours_.data() + 2, key_, 0, bytes};
    for (const auto& [bad, words] : {std::pair{hixlRange_t{ours_.data(), key_, kSeveralFragments - 1, 2}, "has only"},
                                     {{ours_.data(), key_, SIZE_MAX - 2, 2}, "has only"},
                                     {{ours_.data(), key_, SIZE_MAX, 2}, "negative"},
                                     {{ours_.data(), key_ + 1, 0, 1}, "unknown"},
                                     {{ours_.data(), key_, bytes - 1, 3}, "ranges[0] and ranges[1] write the same"},
                                     {{ours_.data() + 1, key_, 0, kSeveralFragments}, "ranges[1]"},
                                     {{nullptr, key_, 0, 1}, "ranges[1]"}}) {
      EXPECT_TRUE(fails_with(write({good, bad}), hcclInvalidArgument, {words}));
      EXPECT_TRUE(fails_with(read({good, bad}), hcclInvalidArgument, {words}));
    }
  }
  expect_no_harm();
  EXPECT_OK(write({whole()}));
  EXPECT_TRUE(theirs_.holds(our_bytes_));
}

TEST_F(Endpoints, RangesMayShareTheirSourceButNotTheirDestination) {
  const std::vector<hixlRange_t> from_one_place{{ours_.data(), key_, 8, 8}, {ours_.data(), key_, 0, 8}};
  EXPECT_TRUE(fails_with(read(from_one_place), hcclInvalidArgument, {"write the same memory"}));
  expect_no_harm();
  EXPECT_OK(write(from_one_place));
  for (const size_t offset : {size_t{0}, size_t{8}}) {
    EXPECT_TRUE(std::equal(ours_.data(), ours_.data() + 8, theirs_.data() + offset));
  }
}

TEST_F(Endpoints, APeerHasOnlyTheRightsGiven) {
  const auto with = [&](unsigned rights) { return hixlRange_t{ours_.data(), target_.add(theirs_, rights), 0, 50000}; };
  EXPECT_TRUE(fails_with(write({with(HIXL_READ)}), hcclInvalidArgument, {"no right to write"}));
  EXPECT_TRUE(fails_with(read({with(HIXL_WRITE)}), hcclInvalidArgument, {"no right to read"}));
  EXPECT_EQ(write({with(HIXL_PRIVATE)}), hcclInvalidArgument);
  EXPECT_EQ(read({with(HIXL_PRIVATE)}), hcclInvalidArgument);
  expect_no_harm();
}

TEST_F(Endpoints, AKeyEndsWithItsRegistration) {
  ASSERT_OK(hixlDeregister(target_.get(), key_));
  EXPECT_EQ(hixlDeregister(target_.get(), key_), hcclInvalidArgument);
  const hixlKey_t again = target_.add(theirs_, kAllRights, "theirs");
  EXPECT_TRUE(fails_with(write({whole()}), hcclInvalidArgument, {"deregistered"}));
  expect_no_harm();
  size_t bytes = 0;
  EXPECT_OK(hixlLookup(peer_, "theirs", &key_, &bytes));
  EXPECT_EQ(std::pair(key_, bytes), std::pair(again, theirs_.size()));
  EXPECT_TRUE(fails_with(hixlLookup(peer_, "other", &key_, nullptr), hcclInvalidArgument, {"\"other\""}));
}

// A touch after hixlDeregister would crash.
TEST_F(Endpoints, MemoryMayGoAsSoonAsItIsDeregistered) {
  for (const auto move : {hixlWrite, hixlRead}) {
    void* const memory = mmap(nullptr, kSeveralFragments, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_OK(hixlRegister(target_.get(), memory, kSeveralFragments, kAllRights, nullptr, &key_));
    const hixlRange_t range = whole();
    ASSERT_OK(move(peer_, &range, 1, nullptr, 0, nullptr));
    std::vector<hixlTransfer_t> transfers(20);
    for (hixlTransfer_t& transfer : transfers) EXPECT_OK(move(peer_, &range, 1, nullptr, 0, &transfer));
    EXPECT_OK(hixlDeregister(target_.get(), key_));
    mprotect(memory, kSeveralFragments, PROT_NONE);
    for (hixlTransfer_t transfer : transfers) {
      EXPECT_THAT(hixlTransferDestroy(transfer), testing::AnyOf(hcclSuccess, hcclInvalidArgument));
    }
    EXPECT_EQ(move(peer_, &range, 1, nullptr, 0, nullptr), hcclInvalidArgument);
    munmap(memory, kSeveralFragments);
  }
}

TEST_F(Endpoints, DeregisteringWaitsForThisEndsTransfers) {
  const hixlRange_t range = whole();
  hixlTransfer_t transfer = nullptr;
  ASSERT_OK(hixlWrite(peer_, &range, 1, nullptr, 0, &transfer));
  EXPECT_OK(hixlDeregister(initiator_.get(), own_key_));
  EXPECT_OK(hixlTransferWait(transfer, 0));
  EXPECT_OK(hixlTransferDestroy(transfer));
  EXPECT_TRUE(theirs_.holds(our_bytes_));
}

TEST_F(Endpoints, OnlyUsableMemoryIsRegistered) {
  constexpr size_t kPage = 64 << 10;
  auto* const pages = static_cast<char*>(mmap(nullptr, 2 * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, kPage, PROT_NONE);
  hixlKey_t key = 0;
  const auto add = [&](size_t bytes, unsigned rights, const char* name = nullptr) {
    return hixlRegister(initiator_.get(), pages, bytes, rights, name, &key);
  };
  EXPECT_TRUE(fails_with(add(kPage + 1, HIXL_READ), hcclInvalidArgument, {"can read"}));
  EXPECT_TRUE(fails_with(add(kPage, HIXL_WRITE), hcclInvalidArgument, {"read-only"}));
  EXPECT_TRUE(fails_with(add(kPage, 4), hcclInvalidArgument, {"rights"}));
  EXPECT_TRUE(fails_with(add(0, HIXL_READ), hcclInvalidArgument, {"0 bytes"}));
  EXPECT_TRUE(fails_with(add(kPage, HIXL_READ, "ours"), hcclInvalidArgument, {"taken"}));
  ASSERT_OK(add(kPage, HIXL_READ));
  EXPECT_TRUE(fails_with(read({{pages, key_, 0, 8}}), hcclInvalidArgument, {"writable"}));
  expect_no_harm();
  EXPECT_OK(hixlDeregister(initiator_.get(), key));
  munmap(pages, 2 * kPage);
}

TEST_F(Endpoints, ConnectingNeedsTheToken) {
  hixlPeer_t peer = nullptr;
  const auto connect = [&](const std::string& address, const char* token) {
    return hixlConnect(&peer, initiator_.get(), address.c_str(), token, 0);
  };
  EXPECT_TRUE(fails_with(connect(target_.address(), "another"), hcclInvalidArgument, {"token"}));
  EXPECT_TRUE(fails_with(connect(target_.address(), ""), hcclInvalidArgument, {"token"}));
  EXPECT_TRUE(fails_with(connect("127.0.0.1", kToken), hcclInvalidArgument, {"host:port"}));
  EXPECT_TRUE(fails_with(connect("127.0.0.1:0", kToken), hcclInvalidArgument, {"port"}));
  EXPECT_EQ(peer, nullptr);

  hixlEndpoint_t fresh = nullptr;
  ASSERT_OK(hixlEndpointCreate(&fresh, nullptr, nullptr, nullptr));
  const char* address = nullptr;
  const char* token = nullptr;
  EXPECT_OK(hixlEndpointGetAddress(fresh, &address));
  EXPECT_OK(hixlEndpointGetToken(fresh, &token));
  EXPECT_EQ(connect(address, kToken), hcclInvalidArgument);
  EXPECT_OK(hixlConnect(&peer, initiator_.get(), address, token, kLongEnough));
  EXPECT_OK(hixlEndpointDestroy(fresh));
}

TEST_F(Endpoints, ADisconnectEndsBothEndsAndNothingElse) {
  hixlPeer_t second = initiator_.connect(target_.address());
  ASSERT_OK(notify(second, "hello"));
  hixlPeer_t back = nullptr;
  target_.take_note(&back);
  EXPECT_OK(hixlDisconnect(second));
  EXPECT_EQ(notify(second, "gone"), hcclInvalidArgument);
  EXPECT_TRUE(fails_with(notify(back, "gone"), hcclRemoteError, {"has ended the connection"}));
  EXPECT_TRUE(fails_with(hixlPeerQuery(back), hcclRemoteError, {"127.0.0.1"}));
  expect_no_harm();
}

TEST_F(Endpoints, DestroyingOneEndsWhatWaitsOnIt) {
  auto waiter = std::async(std::launch::async, [endpoint = initiator_.get()] {
    hixlNotification_t notification{};
    return hixlTakeNotification(endpoint, &notification, INFINITY);
  });
  const hixlRange_t range = whole();
  std::vector<hixlTransfer_t> transfers(50);
  for (hixlTransfer_t& transfer : transfers) EXPECT_OK(hixlRead(peer_, &range, 1, nullptr, 0, &transfer));
  initiator_.destroy();
  EXPECT_THAT(waiter.get(), testing::AnyOf(hcclInvalidUsage, hcclInvalidArgument));
  for (hixlTransfer_t transfer : transfers) {
    EXPECT_THAT(hixlTransferWait(transfer, 0), testing::AnyOf(hcclSuccess, hcclInvalidUsage));
    hixlTransferDestroy(transfer);
  }
  EXPECT_EQ(hixlPeerQuery(peer_), hcclInvalidArgument);
}

TEST_F(Endpoints, NotificationsKeepTheirOrderAndAreBounded) {
  EXPECT_TRUE(fails_with(notify(peer_, std::string(HIXL_MAX_NOTE_BYTES + 1, 'x')), hcclInvalidArgument, {"1024"}));
  std::vector<hixlTransfer_t> transfers(16384);
  for (size_t index = 0; index < transfers.size(); ++index) {
    ASSERT_OK(hixlWrite(peer_, nullptr, 0, &index, sizeof index, &transfers[index]));
  }
  for (hixlTransfer_t transfer : transfers) ASSERT_OK(hixlTransferDestroy(transfer));
  look_up(peer_, "theirs");  // the last notification follows its answer
  EXPECT_TRUE(fails_with(write({{ours_.data(), key_, 0, 8}}), hcclInvalidUsage, {"hixlTakeNotification"}));
  for (size_t index = 0; index < transfers.size(); ++index) {
    ASSERT_EQ(target_.take_note(), std::string_view(reinterpret_cast<const char*>(&index), sizeof index));
  }
  expect_no_harm();
}

}  // namespace
}  // namespace test
