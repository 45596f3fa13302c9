// The usual ways in which an Ascend program starts, each followed by collectives whose results are checked.
//   patterns threads N     a thread for each of N devices
//   patterns processes N   a process for each, from root info
//   patterns table         one rank of RANK_TABLE_FILE, as RANK_ID and DEVICE_ID say
#include <acl/acl.h>
#include <hccl/hccl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  (void)std::fprintf(stderr, "failed: %s\n", what);
  std::_Exit(1);
}
#define CHECK(call) require((call) == 0, #call)

class DeviceFloats {
 public:
  DeviceFloats(size_t count, float value) : count_(count) {
    const std::vector<float> values(count, value);
    CHECK(aclrtMalloc(&data, bytes(), ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(data, bytes(), values.data(), bytes(), ACL_MEMCPY_HOST_TO_DEVICE));
  }
  DeviceFloats(const DeviceFloats&) = delete;
  DeviceFloats& operator=(const DeviceFloats&) = delete;
  ~DeviceFloats() { CHECK(aclrtFree(data)); }

  // Piece i of as many equal ones holds `expected[i]`.
  bool holds(const std::vector<float>& expected) const {
    std::vector<float> values(count_);
    CHECK(aclrtMemcpy(values.data(), bytes(), data, bytes(), ACL_MEMCPY_DEVICE_TO_HOST));
    for (size_t index = 0; index < count_; ++index) {
      if (values[index] != expected[index / (count_ / expected.size())]) return false;
    }
    return true;
  }

  void* data = nullptr;

 private:
  size_t bytes() const { return count_ * sizeof(float); }

  size_t count_;
};

void work(HcclComm comm) {
  const size_t count = 1 << 18;
  uint32_t rank = 0;
  uint32_t ranks = 0;
  CHECK(HcclGetRankId(comm, &rank));
  CHECK(HcclGetRankSize(comm, &ranks));
  aclrtStream stream = nullptr;
  CHECK(aclrtCreateStream(&stream));
  std::vector<float> all(ranks);
  for (uint32_t other = 0; other < ranks; ++other) all[other] = static_cast<float>(other + 1);
  {
    const DeviceFloats own(count, all[rank]);
    const DeviceFloats sum(count, 0);
    const DeviceFloats gathered(count * ranks, 0);
    const DeviceFloats shifted(count, 0);
    const uint32_t previous = rank == 0 ? ranks - 1 : rank - 1;
    HcclSendRecvItem ring[] = {{HCCL_SEND, own.data, count, HCCL_DATA_TYPE_FP32, rank + 1 == ranks ? 0 : rank + 1},
                               {HCCL_RECV, shifted.data, count, HCCL_DATA_TYPE_FP32, previous}};
    CHECK(HcclAllReduce(own.data, sum.data, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
    CHECK(HcclAllGather(own.data, gathered.data, count, HCCL_DATA_TYPE_FP32, comm, stream));
    CHECK(HcclBatchSendRecv(ring, 2, comm, stream));
    CHECK(HcclBarrier(comm, stream));
    CHECK(aclrtSynchronizeStream(stream));
    require(sum.holds({all.back() * (all.back() + 1) / 2}), "the sum");
    require(gathered.holds(all), "the gathered pieces");
    require(shifted.holds({all[previous]}), "the neighbour's piece");
  }
  CHECK(aclrtDestroyStream(stream));
  CHECK(HcclCommDestroy(comm));
  std::printf("rank %u of %u: all results are right\n", rank, ranks);
}

void with_threads(int count) {
  CHECK(aclInit(nullptr));
  std::vector<int32_t> devices;
  for (int device = 0; device < count; ++device) devices.push_back(device);
  std::vector<HcclComm> comms(devices.size());
  CHECK(HcclCommInitAll(static_cast<uint32_t>(count), devices.data(), comms.data()));
  std::vector<std::thread> threads;
  for (size_t rank = 0; rank < comms.size(); ++rank) {
    threads.emplace_back([&, rank] {
      CHECK(aclrtSetDevice(devices[rank]));
      work(comms[rank]);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(aclFinalize());
}

// A socket that keeps messages whole stands in for MPI_Bcast.
void with_processes(int count) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
  int rank = count - 1;
  while (rank > 0 && fork() != 0) --rank;
  CHECK(aclInit(nullptr));
  CHECK(aclrtSetDevice(rank));
  HcclRootInfo root;
  if (rank == 0) CHECK(HcclGetRootInfo(&root));
  for (int other = 1; rank == 0 && other < count; ++other) {
    require(write(ends[1], &root, sizeof root) == sizeof root, "pass the root info on");
  }
  close(ends[1]);
  if (rank > 0) require(read(ends[0], &root, sizeof root) == sizeof root, "get the root info");

  HcclCommConfig config;
  HcclCommConfigInit(&config);
  HcclComm comm = nullptr;
  CHECK(HcclCommInitRootInfoConfig(static_cast<uint32_t>(count), &root, static_cast<uint32_t>(rank), &config, &comm));
  work(comm);
  CHECK(aclrtResetDevice(rank));
  CHECK(aclFinalize());
  for (int status = 0; rank == 0 && wait(&status) > 0;) require(status == 0, "another rank");
}

const char* variable(const char* name) {
  const char* const value = std::getenv(name);
  require(value != nullptr, "set RANK_TABLE_FILE, RANK_ID and DEVICE_ID");
  return value;
}

void with_table() {
  CHECK(aclInit(nullptr));
  CHECK(aclrtSetDevice(std::stoi(variable("DEVICE_ID"))));
  HcclComm comm = nullptr;
  CHECK(HcclCommInitClusterInfo(variable("RANK_TABLE_FILE"), static_cast<uint32_t>(std::stoi(variable("RANK_ID"))),
                                &comm));
  work(comm);
  CHECK(aclFinalize());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const int count = argc > 2 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 0;
  require(mode == "table" || ((mode == "threads" || mode == "processes") && count > 0),
          "usage: patterns threads N | processes N | table");
  if (mode == "table") with_table();
  if (mode == "threads") with_threads(count);
  if (mode == "processes") with_processes(count);
}
