#include <numeric>

#include "api/ascend/entry.h"
#include "comm/communicator_table.h"

namespace hccl::ascend {
namespace {

// Maps an Ascend data type to the core's. A type that the core lacks moves as one or more elements of another.
struct Elements {
  explicit Elements(HcclDataType given) {
    switch (given) {
      case HCCL_DATA_TYPE_INT8: type = hcclInt8; break;
      case HCCL_DATA_TYPE_INT16: type = hcclInt16; break;
      case HCCL_DATA_TYPE_INT32: type = hcclInt32; break;
      case HCCL_DATA_TYPE_INT64: type = hcclInt64; break;
      case HCCL_DATA_TYPE_UINT8: type = hcclUint8; break;
      case HCCL_DATA_TYPE_UINT16: type = hcclUint16; break;
      case HCCL_DATA_TYPE_UINT32: type = hcclUint32; break;
      case HCCL_DATA_TYPE_UINT64: type = hcclUint64; break;
      case HCCL_DATA_TYPE_FP16: type = hcclFloat16; break;
      case HCCL_DATA_TYPE_FP32: type = hcclFloat32; break;
      case HCCL_DATA_TYPE_FP64: type = hcclFloat64; break;
      case HCCL_DATA_TYPE_BFP16: type = hcclBfloat16; break;
      case HCCL_DATA_TYPE_FP8E4M3: type = hcclFloat8e4m3; break;
      case HCCL_DATA_TYPE_FP8E5M2: type = hcclFloat8e5m2; break;
      case HCCL_DATA_TYPE_INT128:
        type = hcclUint64;
        factor = 2;
        foreign_name = "INT128";
        break;
      case HCCL_DATA_TYPE_HIF8: foreign_name = "HIF8"; break;
      case HCCL_DATA_TYPE_FP8E8M0: foreign_name = "FP8E8M0"; break;
      default: reject("data type {} is not a HcclDataType", static_cast<int>(given));
    }
  }
  Elements(HcclDataType sent, HcclDataType received) : Elements(sent) {
    if (sent != received) throw AscendError(HCCL_E_NOT_SUPPORT, "sendType and recvType differ; use one type");
  }

  size_t operator()(uint64_t count) const { return engine::checked_bytes(count, factor); }
  // Converts one of the caller's arrays of counts or displacements.
  std::vector<size_t> operator()(const void* array, const char* name, size_t ranks) const {
    std::vector<size_t> counts;
    for (const uint64_t count : std::span(static_cast<const uint64_t*>(present(array, name)), ranks)) {
      counts.push_back((*this)(count));
    }
    return counts;
  }

  hcclDataType_t type = hcclUint8;
  size_t factor = 1;
  const char* foreign_name = nullptr;
};

hcclDataType_t reducible(HcclDataType given) {
  const Elements elements(given);
  if (!elements.foreign_name) return elements.type;
  throw AscendError(HCCL_E_NOT_SUPPORT, fmt::format("{} can be moved, but not reduced", elements.foreign_name));
}

hcclRedOp_t reduction(HcclReduceOp op) {
  if (static_cast<unsigned>(op) >= HCCL_REDUCE_RESERVED) reject("op {} is not a HcclReduceOp", static_cast<int>(op));
  return std::array{hcclSum, hcclProd, hcclMax, hcclMin}[op];
}

std::pair<size_t, size_t> rank_and_ranks(HcclComm comm) {
  return comm::CommunicatorTable::with_comm(core(comm), [](const comm::Communicator& communicator) {
    return std::pair(static_cast<size_t>(communicator.rank()), static_cast<size_t>(communicator.ranks()));
  });
}

std::vector<size_t> packed_offsets(const std::vector<size_t>& counts) {
  std::vector<size_t> offsets(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), size_t{0});
  return offsets;
}

void* writable(const void* buffer) { return const_cast<void*>(buffer); }

hcclResult_t transfer(const HcclSendRecvItem& item, HcclComm comm, aclrtStream stream) {
  const Elements in(item.dataType);
  const int peer = to_int(item.remoteRank);
  if (item.sendRecvType == HCCL_SEND) return hcclSend(item.buf, in(item.count), in.type, peer, core(comm), stream);
  if (item.sendRecvType == HCCL_RECV) return hcclRecv(item.buf, in(item.count), in.type, peer, core(comm), stream);
  reject("sendRecvType {} is neither HCCL_SEND nor HCCL_RECV", static_cast<int>(item.sendRecvType));
}

}  // namespace
}  // namespace hccl::ascend

using namespace hccl;
using namespace hccl::ascend;

HcclResult HcclAllReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    return hcclAllReduce(sendBuf, recvBuf, count, reducible(dataType), reduction(op), core(comm), stream);
  });
}

HcclResult HcclReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    return hcclReduce(sendBuf, recvBuf, count, reducible(dataType), reduction(op), to_int(root), core(comm), stream);
  });
}

HcclResult HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm,
                         aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(dataType);
    return hcclBcast(buf, in(count), in.type, to_int(root), core(comm), stream);
  });
}

HcclResult HcclAllGather(void* sendBuf, void* recvBuf, uint64_t sendCount, HcclDataType dataType, HcclComm comm,
                         aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(dataType);
    return hcclAllGather(sendBuf, recvBuf, in(sendCount), in.type, core(comm), stream);
  });
}

HcclResult HcclReduceScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    return hcclReduceScatter(sendBuf, recvBuf, recvCount, reducible(dataType), reduction(op), core(comm), stream);
  });
}

HcclResult HcclScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType, uint32_t root,
                       HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(dataType);
    return hcclScatter(sendBuf, recvBuf, in(recvCount), in.type, to_int(root), core(comm), stream);
  });
}

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] { return hcclBarrier(core(comm), stream); });
}

HcclResult HcclAllGatherV(const void* sendBuf, uint64_t sendCount, const void* recvBuf, const void* recvCounts,
                          const void* recvDispls, HcclDataType dataType, HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(dataType);
    const size_t ranks = rank_and_ranks(comm).second;
    return hcclAllGatherV(sendBuf, in(sendCount), writable(recvBuf), in(recvCounts, "recvCounts", ranks).data(),
                          in(recvDispls, "recvDispls", ranks).data(), in.type, core(comm), stream);
  });
}

HcclResult HcclReduceScatterV(const void* sendBuf, const void* sendCounts, const void* sendDispls, const void* recvBuf,
                              uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(dataType);
    const size_t ranks = rank_and_ranks(comm).second;
    return hcclReduceScatterV(sendBuf, in(sendCounts, "sendCounts", ranks).data(),
                              in(sendDispls, "sendDispls", ranks).data(), writable(recvBuf), recvCount,
                              reducible(dataType), reduction(op), core(comm), stream);
  });
}

HcclResult HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType, const void* recvBuf,
                        uint64_t recvCount, HcclDataType recvType, HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(sendType, recvType);
    if (sendCount != recvCount) reject("sendCount is {} but recvCount is {}; they must be equal", sendCount, recvCount);
    return hcclAlltoAll(sendBuf, writable(recvBuf), in(sendCount), in.type, core(comm), stream);
  });
}

HcclResult HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sendDispls, HcclDataType sendType,
                         const void* recvBuf, const void* recvCounts, const void* recvDispls, HcclDataType recvType,
                         HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(sendType, recvType);
    const size_t ranks = rank_and_ranks(comm).second;
    return hcclAlltoAllV(sendBuf, in(sendCounts, "sendCounts", ranks).data(),
                         in(sendDispls, "sendDispls", ranks).data(), writable(recvBuf),
                         in(recvCounts, "recvCounts", ranks).data(), in(recvDispls, "recvDispls", ranks).data(),
                         in.type, core(comm), stream);
  });
}

HcclResult HcclAlltoAllVC(const void* sendBuf, const void* countMatrix, HcclDataType sendType, const void* recvBuf,
                          HcclDataType recvType, HcclComm comm, aclrtStream stream) {
  return entry(__func__, comm, [&] {
    const Elements in(sendType, recvType);
    const auto [rank, ranks] = rank_and_ranks(comm);
    const auto* const matrix = static_cast<const uint64_t*>(present(countMatrix, "countMatrix"));
    const std::vector<size_t> sent = in(matrix + rank * ranks, "countMatrix", ranks);
    std::vector<size_t> received;
    for (size_t peer = 0; peer < ranks; ++peer) received.push_back(in(matrix[peer * ranks + rank]));
    return hcclAlltoAllV(sendBuf, sent.data(), packed_offsets(sent).data(), writable(recvBuf), received.data(),
                         packed_offsets(received).data(), in.type, core(comm), stream);
  });
}

HcclResult HcclSend(void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank, HcclComm comm,
                    aclrtStream stream) {
  return entry(__func__, comm, [&] { return transfer({HCCL_SEND, sendBuf, count, dataType, destRank}, comm, stream); });
}

HcclResult HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm,
                    aclrtStream stream) {
  return entry(__func__, comm, [&] { return transfer({HCCL_RECV, recvBuf, count, dataType, srcRank}, comm, stream); });
}

// A bad item fails the group, so that none of the batch runs.
HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t itemNum, HcclComm comm, aclrtStream stream) {
  if (const HcclResult opened = HcclGroupStart(); opened != HCCL_SUCCESS) return opened;
  const HcclResult added = entry(__func__, comm, [&] {
    for (const HcclSendRecvItem& item : std::span(present(items, "items"), itemNum)) {
      if (const hcclResult_t result = transfer(item, comm, stream); result != hcclSuccess) return result;
    }
    return hcclSuccess;
  });
  const HcclResult closed = HcclGroupEnd();
  return added != HCCL_SUCCESS ? added : closed;
}

HcclResult HcclGroupStart() { return translate(hcclGroupStart()); }

HcclResult HcclGroupEnd() { return translate(hcclGroupEnd()); }
