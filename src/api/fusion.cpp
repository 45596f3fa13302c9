#include "api/calls.h"
#include "comm/submit/buckets.h"
#include "comm/submit/call_graph.h"
#include "comm/submit/enqueue.h"
#include "comm/submit/tiles.h"

using namespace hccl;
using namespace hccl::api;

namespace {

comm::Tiling checked_tiling(const size_t* counts, int tiles, hcclTileFunction_t function, void* data) {
  if (tiles < 1) reject("tiles is {}; it must be at least 1", tiles);
  return {{required(counts, "tileCounts"), static_cast<size_t>(tiles)}, required(function, "the tile function"), data};
}

}  // namespace

hcclResult_t hcclAllReduceAdd(const void* sendbuff, const void* other, void* recvbuff, size_t count,
                              hcclDataType_t datatype, hcclRedOp_t op, double alpha, double beta, hcclComm_t comm,
                              hcclStream_t stream) {
  return guarded(__func__, comm, [&] {
    engine::Call call = make_call(Collective::kAllReduce, sendbuff, recvbuff, count, datatype);
    call.axpby = engine::checked_axpby(call, other, alpha, beta);
    comm::enqueue_grouped<Collective::kAllReduce>(comm, call, op, stream);
  });
}

hcclResult_t hcclGroupSetCritical() { return guarded(__func__, nullptr, comm::CallGroup::set_critical); }

hcclResult_t hcclBucketsCreate(hcclBuckets_t* buckets, size_t bucketBytes, hcclRedOp_t op, hcclComm_t comm,
                               hcclStream_t stream) {
  return guarded(__func__, comm, [&] {
    *required(buckets, "buckets") = nullptr;
    *buckets = static_cast<hcclBuckets_t>(HandleMap<comm::Buckets>::create(bucketBytes, op, comm, stream));
  });
}

hcclResult_t hcclBucketsAdd(hcclBuckets_t buckets, void* buff, size_t count, hcclDataType_t datatype) {
  return guarded(__func__, nullptr, [&] {
    HandleMap<comm::Buckets>::find(buckets, "set of buckets")->add(buff, count, engine::to_type(datatype));
  });
}

hcclResult_t hcclBucketsFlush(hcclBuckets_t buckets) {
  return guarded(__func__, nullptr, [&] { HandleMap<comm::Buckets>::find(buckets, "set of buckets")->flush(); });
}

hcclResult_t hcclBucketsDestroy(hcclBuckets_t buckets) {
  return guarded(__func__, nullptr, [&] {
    if (buckets) HandleMap<comm::Buckets>::take(buckets, "set of buckets")->close();
  });
}

hcclResult_t hcclGraphBegin() { return guarded(__func__, nullptr, comm::CallGroup::begin_recording); }

hcclResult_t hcclGraphEnd(hcclGraph_t* graph) {
  return guarded(__func__, nullptr, [&] {
    if (graph) *graph = nullptr;
    comm::CallGroup::Recording recording = comm::CallGroup::end_recording();
    required(graph, "graph");
    *graph = static_cast<hcclGraph_t>(HandleMap<comm::CallGraph>::create(std::move(recording)));
  });
}

hcclResult_t hcclGraphCancel() { return guarded(__func__, nullptr, comm::CallGroup::cancel_recording); }

hcclResult_t hcclGraphLaunch(hcclGraph_t graph, hcclStream_t stream) {
  return guarded(__func__, nullptr, [&] { HandleMap<comm::CallGraph>::find(graph, "graph")->launch(stream); });
}

hcclResult_t hcclGraphDestroy(hcclGraph_t graph) {
  return guarded(__func__, nullptr, [&] {
    if (graph) HandleMap<comm::CallGraph>::take(graph, "graph");
  });
}

hcclResult_t hcclAllReduceTiled(const void* sendbuff, void* recvbuff, const size_t* tileCounts, int tiles,
                                hcclDataType_t datatype, hcclRedOp_t op, hcclTileFunction_t produce, void* data,
                                hcclComm_t comm) {
  return guarded(__func__, comm, [&] {
    comm::run_tiled(comm, make_call(Collective::kAllReduce, sendbuff, recvbuff, 0, datatype), op,
                    checked_tiling(tileCounts, tiles, produce, data));
  });
}

hcclResult_t hcclReduceScatterTiled(const void* sendbuff, void* recvbuff, const size_t* tileCounts, int tiles,
                                    hcclDataType_t datatype, hcclRedOp_t op, hcclTileFunction_t produce, void* data,
                                    hcclComm_t comm) {
  return guarded(__func__, comm, [&] {
    comm::run_tiled(comm, make_call(Collective::kReduceScatter, sendbuff, recvbuff, 0, datatype), op,
                    checked_tiling(tileCounts, tiles, produce, data));
  });
}

hcclResult_t hcclAllGatherTiled(const void* sendbuff, void* recvbuff, const size_t* tileCounts, int tiles,
                                hcclDataType_t datatype, hcclTileFunction_t consume, void* data, hcclComm_t comm) {
  return guarded(__func__, comm, [&] {
    comm::run_tiled(comm, make_call(Collective::kAllGather, sendbuff, recvbuff, 0, datatype), hcclSum,
                    checked_tiling(tileCounts, tiles, consume, data));
  });
}
