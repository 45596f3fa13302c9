// The Hccl* API, on host memory.
#include <hccl/hccl.h>

#include <cstring>

#include "support/threads.h"

namespace test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

#define EXPECT_ASCEND(call) EXPECT_EQ(call, HCCL_SUCCESS) << hcclGetLastError(nullptr)

constexpr HcclDataType kInts = HCCL_DATA_TYPE_INT32;
using Ints = std::vector<int>;
using Counts = std::array<uint64_t, 3>;

class Ascend : public testing::Test {
 protected:
  // On three ranks.
  static void run(const std::function<void(HcclComm, uint32_t rank)>& body, HcclCommConfig* config = nullptr) {
    HcclRootInfo root;
    ASSERT_EQ(HcclGetRootInfo(&root), HCCL_SUCCESS);
    on_threads(3, [&](int rank) {
      HcclComm comm = nullptr;
      EXPECT_ASCEND(HcclCommInitRootInfoConfig(3, &root, static_cast<uint32_t>(rank), config, &comm));
      body(comm, static_cast<uint32_t>(rank));
      EXPECT_ASCEND(HcclCommDestroy(comm));
    });
  }

 private:
  ScopedVariable no_devices_{"CUDA_VISIBLE_DEVICES", ""};
};

TEST_F(Ascend, EvenCollectivesGiveTheirResults) {
  run([](HcclComm comm, uint32_t rank) {
    const int r = static_cast<int>(rank);
    Ints own{r + 1, 10 * (r + 1), 100 * (r + 1)};
    Ints got(3);
    for (const auto& [op, first] :
         {std::pair{HCCL_REDUCE_SUM, 60}, {HCCL_REDUCE_PROD, 6000}, {HCCL_REDUCE_MAX, 30}, {HCCL_REDUCE_MIN, 10}}) {
      EXPECT_ASCEND(HcclAllReduce(&own[1], got.data(), 1, kInts, op, comm, nullptr));
      EXPECT_EQ(got[0], first);
    }
    EXPECT_ASCEND(HcclReduce(own.data(), got.data(), 1, kInts, HCCL_REDUCE_SUM, 2, comm, nullptr));
    EXPECT_EQ(got[0], rank == 2 ? 6 : 10);
    EXPECT_ASCEND(HcclReduceScatter(own.data(), got.data(), 1, kInts, HCCL_REDUCE_SUM, comm, nullptr));
    EXPECT_EQ(got[0], 6 * own[rank] / (r + 1));
    EXPECT_ASCEND(HcclScatter(own.data(), got.data(), 1, kInts, 1, comm, nullptr));
    EXPECT_EQ(got[0], 2 * own[rank] / (r + 1));
    EXPECT_ASCEND(HcclAllGather(own.data(), got.data(), 1, kInts, comm, nullptr));
    EXPECT_THAT(got, ElementsAre(1, 2, 3));
    EXPECT_ASCEND(HcclAlltoAll(own.data(), 1, kInts, got.data(), 1, kInts, comm, nullptr));
    EXPECT_EQ(got[2], 3 * own[rank] / (r + 1));
    Ints wide(5, r);
    EXPECT_ASCEND(HcclBroadcast(wide.data(), 1, HCCL_DATA_TYPE_INT128, 1, comm, nullptr));
    EXPECT_THAT(wide, ElementsAre(1, 1, 1, 1, r));
    EXPECT_ASCEND(HcclBarrier(comm, nullptr));
  });
}

TEST_F(Ascend, EachTypeIsReducedAsItself) {
  // The bits of 1 and of 3, or for integers of -1 and of -3.
  const std::vector<std::tuple<HcclDataType, uint64_t, uint64_t>> kSums{
      {HCCL_DATA_TYPE_FP16, 0x3c00, 0x4200},
      {HCCL_DATA_TYPE_BFP16, 0x3f80, 0x4040},
      {HCCL_DATA_TYPE_FP32, 0x3f800000, 0x40400000},
      {HCCL_DATA_TYPE_FP64, 0x3ffULL << 52, 0x4008ULL << 48},
      {HCCL_DATA_TYPE_FP8E4M3, 0x38, 0x44},
      {HCCL_DATA_TYPE_FP8E5M2, 0x3c, 0x42},
      {HCCL_DATA_TYPE_INT8, 0xff, 0xfd},
      {HCCL_DATA_TYPE_UINT8, 0xff, 0xfd},
      {HCCL_DATA_TYPE_INT16, 0xffff, 0xfffd},
      {HCCL_DATA_TYPE_UINT16, 0xffff, 0xfffd},
      {HCCL_DATA_TYPE_INT32, 0xffffffff, 0xfffffffd},
      {HCCL_DATA_TYPE_UINT32, 0xffffffff, 0xfffffffd},
      {HCCL_DATA_TYPE_INT64, ~0ULL, ~2ULL},
      {HCCL_DATA_TYPE_UINT64, ~0ULL, ~2ULL}};
  run([&](HcclComm comm, uint32_t rank) {
    for (auto [type, one, three] : kSums) {
      uint64_t got = 0;
      EXPECT_ASCEND(HcclAllReduce(&one, &got, 1, type, HCCL_REDUCE_SUM, comm, nullptr));
      EXPECT_EQ(got, three) << type;
      uint64_t own = rank == 0 ? one : 0;
      const bool is_signed = type <= HCCL_DATA_TYPE_INT32 || type == HCCL_DATA_TYPE_INT64;
      EXPECT_ASCEND(HcclAllReduce(&own, &got, 1, type, HCCL_REDUCE_MAX, comm, nullptr));
      EXPECT_EQ(got, is_signed ? 0 : one) << type;
    }
  });
}

TEST_F(Ascend, UnevenCollectivesGiveTheirResults) {
  run([](HcclComm comm, uint32_t rank) {
    const Counts counts{2, 0, 1};
    const Counts places{2, 0, 0};
    const int r = static_cast<int>(rank);
    const Ints own{10 * r, 10 * r + 1, 10 * r + 2, 10 * r + 3};
    Ints got(4, -1);
    EXPECT_ASCEND(HcclAllGatherV(own.data(), counts[rank], got.data(), &counts, &places, kInts, comm, nullptr));
    EXPECT_THAT(got, ElementsAre(20, -1, 0, 1));
    got.assign(2, -1);
    EXPECT_ASCEND(HcclReduceScatterV(own.data(), &counts, &places, got.data(), counts[rank], kInts, HCCL_REDUCE_SUM,
                                     comm, nullptr));
    EXPECT_EQ(got, (std::array{Ints{36, 39}, Ints{-1, -1}, Ints{30, -1}}[rank]));

    const std::array matrix{Counts{1, 2, 1}, Counts{0, 1, 0}, Counts{2, 0, 1}};
    got.assign(3, -1);
    EXPECT_ASCEND(HcclAlltoAllVC(own.data(), &matrix, kInts, got.data(), kInts, comm, nullptr));
    EXPECT_EQ(got, (std::array{Ints{0, 20, 21}, Ints{1, 2, 10}, Ints{3, 22, -1}}[rank]));
    const Counts ones{1, 1, 1};
    const Counts forwards{0, 1, 2};
    const Counts backwards{2, 1, 0};
    EXPECT_ASCEND(
        HcclAlltoAllV(own.data(), &ones, &forwards, kInts, got.data(), &ones, &backwards, kInts, comm, nullptr));
    EXPECT_THAT(got, ElementsAre(20 + r, 10 + r, r));
  });
}

TEST_F(Ascend, TransfersRunInGroupsAndABadBatchRunsNothing) {
  run([](HcclComm comm, uint32_t rank) {
    uint32_t got = 9;
    std::array items{HcclSendRecvItem{HCCL_SEND, &got, 1, kInts, (rank + 1) % 3},
                     HcclSendRecvItem{HCCL_SEND_RECV_RESERVED, &got, 1, kInts, 0}};
    EXPECT_EQ(HcclBatchSendRecv(items.data(), 2, comm, nullptr), HCCL_E_PARA);
    EXPECT_ASCEND(HcclGroupStart());
    EXPECT_ASCEND(HcclRecv(&got, 1, kInts, (rank + 2) % 3, comm, nullptr));
    EXPECT_ASCEND(HcclSend(&rank, 1, kInts, (rank + 1) % 3, comm, nullptr));
    EXPECT_ASCEND(HcclGroupEnd());
    EXPECT_EQ(got, (rank + 2) % 3);
  });
}

TEST_F(Ascend, ASubCommunicatorNeedsOnlyItsMembers) {
  run([](HcclComm comm, uint32_t rank) {
    std::array<uint32_t, 2> members{2, 0};
    HcclComm sub = nullptr;
    EXPECT_EQ(HcclCreateSubCommConfig(&comm, 2, members.data(), 1, rank / 2, nullptr, &sub), HCCL_E_PARA);
    if (rank != 1) {
      EXPECT_ASCEND(HcclCreateSubCommConfig(&comm, 2, members.data(), 1, 1 - rank / 2, nullptr, &sub));
      std::array<uint32_t, 2> got{};
      EXPECT_ASCEND(HcclAllGather(&rank, got.data(), 1, kInts, sub, nullptr));
      EXPECT_THAT(got, ElementsAreArray(members));
      EXPECT_ASCEND(HcclCommDestroy(sub));
    }
    EXPECT_ASCEND(HcclBarrier(comm, nullptr));
  });
}

TEST_F(Ascend, TheConfigBeatsTheEnvironmentAsFarAsItsSizeGoes) {
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  config.hcclBufferSize = 2;
  std::memcpy(config.hcclCommName, "named", sizeof "named");
  const auto expect_name = [&](const char* pattern) {
    run(
        [&](HcclComm comm, uint32_t /*rank*/) {
          std::array<char, COMM_NAME_MAX_LENGTH> name{};
          EXPECT_ASCEND(HcclGetCommName(comm, name.data()));
          EXPECT_THAT(name.data(), testing::MatchesRegex(pattern));
        },
        &config);
  };
  expect_name("named");
  const size_t first_versions_size = 32;
  std::memcpy(config.reserved, &first_versions_size, sizeof(size_t));
  expect_name("hccl-[0-9a-f]{12}");

  // Ranks that must agree on a setting name the values that they have.
  const ScopedVariable size("HCCL_BUFFSIZE", "3");
  HcclRootInfo root;
  EXPECT_ASCEND(HcclGetRootInfo(&root));
  on_threads(2, [&](int rank) {
    HcclComm comm = nullptr;
    EXPECT_EQ(HcclCommInitRootInfoConfig(2, &root, static_cast<uint32_t>(rank), rank == 0 ? &config : nullptr, &comm),
              HCCL_E_PARA);
    EXPECT_THAT(hcclGetLastError(nullptr), HasSubstr("2097152 bytes on rank 0 but 3145728 bytes on rank 1"));
  });
}

TEST_F(Ascend, StrictModeSumsInRankOrder) {
  const ScopedVariable ring("HCCL_ALGO", "level0:NA;level1:ring");
  const auto count_sums_out_of_order = [] {
    std::atomic<long> count = 0;
    run([&](HcclComm comm, uint32_t rank) {
      std::vector<float> values(3000, std::array{1e8F, -1e8F, 1.0F}[rank]);
      EXPECT_ASCEND(
          HcclAllReduce(values.data(), values.data(), 3000, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, nullptr));
      count += 3000 - std::ranges::count(values, 1.0F);
    });
    return count.load();
  };
  EXPECT_GT(count_sums_out_of_order(), 0);
  EXPECT_ASCEND(HcclSetConfig(HCCL_DETERMINISTIC, {2}));
  EXPECT_EQ(count_sums_out_of_order(), 0);
  EXPECT_ASCEND(HcclSetConfig(HCCL_DETERMINISTIC, {0}));
}

TEST_F(Ascend, RegistrationsAndErrorsHaveTheirCodes) {
  run([](HcclComm comm, uint32_t rank) {
    std::array<int, 8> memory{};
    void* handle = nullptr;
    HcclCommSymWindow window = nullptr;
    EXPECT_ASCEND(HcclCommRegister(comm, &memory, sizeof memory, &handle, 0));
    EXPECT_ASCEND(HcclCommExchangeMem(comm, handle, &rank, 1));
    EXPECT_ASCEND(HcclCommDeregister(comm, handle));
    EXPECT_EQ(HcclCommExchangeMem(comm, handle, &rank, 1), HCCL_E_PARA);
    EXPECT_ASCEND(HcclCommSymWinRegister(comm, &memory, sizeof memory, &window, 1));
    EXPECT_ASCEND(HcclCommSymWinDeregister(window));
    EXPECT_EQ(HcclCommSymWinDeregister(window), HCCL_E_PARA);

    EXPECT_EQ(HcclAllReduce(&memory, &memory, 1, HCCL_DATA_TYPE_HIF8, HCCL_REDUCE_SUM, comm, nullptr),
              HCCL_E_NOT_SUPPORT);
    EXPECT_THAT(hcclGetLastError(nullptr), HasSubstr("HIF8 can be moved"));
    EXPECT_EQ(HcclCommResume(comm), HCCL_E_NOT_SUPPORT);
    EXPECT_EQ(HcclBarrier(nullptr, nullptr), HCCL_E_PTR);
    EXPECT_EQ(HcclBroadcast(&memory, 1, kInts, UINT32_MAX, comm, nullptr), HCCL_E_PARA);
    HcclResult state = HCCL_E_RESERVED;
    EXPECT_ASCEND(HcclGetCommAsyncError(comm, &state));
    EXPECT_EQ(state, HCCL_SUCCESS);
  });
  run([](HcclComm comm, uint32_t rank) {
    std::array<int, 2> values{};
    EXPECT_EQ(HcclAllReduce(&values, &values, rank == 0 ? 2 : 1, kInts, HCCL_REDUCE_SUM, comm, nullptr), HCCL_E_PARA);
    HcclResult state = HCCL_SUCCESS;
    EXPECT_ASCEND(HcclGetCommAsyncError(comm, &state));
    EXPECT_EQ(state, HCCL_E_PARA);
  });
  const HcclRootInfo blank{};
  HcclComm comm = nullptr;
  EXPECT_EQ(HcclCommInitRootInfo(1, &blank, 0, &comm), HCCL_E_PARA);
}

}  // namespace
}  // namespace test
