/* Ascend's Hccl* API, on hccl. This is an independent implementation, and it drives no NPU: buffers are on the calling
 * thread's emulated device, or in host memory if the process has no device. Counts and displacements are in elements.
 *
 * It can be included together with <hccl.h>, whose hcclGetLastError has the text of an error.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef HCCL_ASCEND_H_
#define HCCL_ASCEND_H_

#include <hccl/hccl_types.h>
#include <stdbool.h>
#include <string.h>

#if __has_include(<acl/acl.h>)
#include <acl/acl.h>
#else
typedef void* aclrtStream;
typedef void* aclrtDrvMemHandle;
#endif

#ifdef __cplusplus
extern "C" {
#endif

static inline void HcclCommConfigInit(HcclCommConfig* config) {
  const size_t size = sizeof *config;
  const uint32_t words[2] = {HCCL_COMM_CONFIG_MAGIC_WORD, HCCL_COMM_CONFIG_VERSION};
  if (!config) return;
  memset(config, 0, size);
  memcpy(config->reserved, &size, sizeof size);
  memcpy(config->reserved + sizeof size, words, sizeof words);
  config->hcclBufferSize = HCCL_COMM_DEFAULT_BUFFSIZE;
  config->hcclRdmaTrafficClass = HCCL_COMM_TRAFFIC_CLASS_CONFIG_NOT_SET;
  config->hcclRdmaServiceLevel = HCCL_COMM_SERVICE_LEVEL_CONFIG_NOT_SET;
  config->hcclExecTimeOut = -1;
}

#pragma GCC visibility push(default)

/* ---- Communicators ---- */

/* One root info makes one communicator. The calling process must live until that init has ended. */
HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo);
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      HcclCommConfig* config, HcclComm* comm);
HcclResult HcclCommInitClusterInfo(const char* rankTablePath, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitClusterInfoConfig(const char* rankTablePath, uint32_t rank, HcclCommConfig* config,
                                         HcclComm* comm);
HcclResult HcclCommInitAll(uint32_t ndev, int32_t* devices, HcclComm* comms);
/* Called by the ranks in `rankIds` alone, each with its own place in that list as `subCommRankId`. */
HcclResult HcclCreateSubCommConfig(HcclComm* comm, uint32_t rankNum, uint32_t* rankIds, uint64_t subCommId,
                                   uint32_t subCommRankId, HcclCommConfig* config, HcclComm* subComm);
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* rankSize);
HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
/* `name` has room for COMM_NAME_MAX_LENGTH bytes. */
HcclResult HcclGetCommName(HcclComm comm, char* name);
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError);
const char* HcclGetErrorString(HcclResult code);

/* For the communicators that this process makes from now on. */
HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue);
uint32_t HcclGetCommConfigCapability(void);

/* ---- Collectives ---- */

HcclResult HcclAllReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllGather(void* sendBuf, void* recvBuf, uint64_t sendCount, HcclDataType dataType, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclReduceScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream);
HcclResult HcclScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType, uint32_t root,
                       HcclComm comm, aclrtStream stream);
HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);

/* These write `recvBuf`, though it is declared const. The arrays are of uint64_t in host memory, one for each rank. */
HcclResult HcclAllGatherV(const void* sendBuf, uint64_t sendCount, const void* recvBuf, const void* recvCounts,
                          const void* recvDispls, HcclDataType dataType, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatterV(const void* sendBuf, const void* sendCounts, const void* sendDispls, const void* recvBuf,
                              uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream);
HcclResult HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType, const void* recvBuf,
                        uint64_t recvCount, HcclDataType recvType, HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sendDispls, HcclDataType sendType,
                         const void* recvBuf, const void* recvCounts, const void* recvDispls, HcclDataType recvType,
                         HcclComm comm, aclrtStream stream);
/* Entry [i * ranks + j] goes from rank i to rank j. In both buffers the pieces follow each other. */
HcclResult HcclAlltoAllVC(const void* sendBuf, const void* countMatrix, HcclDataType sendType, const void* recvBuf,
                          HcclDataType recvType, HcclComm comm, aclrtStream stream);

/* ---- Transfers and groups ---- */

HcclResult HcclSend(void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t itemNum, HcclComm comm, aclrtStream stream);
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);

/* ---- Memory ---- */

HcclResult HcclCommRegister(HcclComm comm, void* addr, uint64_t size, void** handle, uint32_t flag);
HcclResult HcclCommDeregister(HcclComm comm, void* handle);
/* Peers need to learn nothing of a registration, so this only checks its arguments. */
HcclResult HcclCommExchangeMem(HcclComm comm, void* handle, uint32_t* peerRanks, uint32_t peerRankNum);
/* Called by every rank. */
HcclResult HcclCommSymWinRegister(HcclComm comm, void* addr, uint64_t size, HcclCommSymWindow* window, uint32_t flag);
HcclResult HcclCommSymWinDeregister(HcclCommSymWindow window);

/* ---- These give HCCL_E_NOT_SUPPORT ---- */

HcclResult HcclCommResume(HcclComm comm);
HcclResult HcclCommWorkingDevNicSet(HcclComm comm, uint32_t* ranks, bool* useBackup, uint32_t nRanks);
HcclResult HcclCommSetMemoryRange(HcclComm comm, void* base, size_t size, size_t alignment, uint64_t flags);
HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* base);
HcclResult HcclCommActivateCommMemory(HcclComm comm, void* ptr, size_t size, size_t offset, aclrtDrvMemHandle handle,
                                      uint64_t flags);
HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* ptr);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
