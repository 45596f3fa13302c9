/* Ascend's profiler. The emulator has none: these give ACL_ERROR_RT_FEATURE_NOT_SUPPORT or NULL.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef HCCL_ACL_PROF_H_
#define HCCL_ACL_PROF_H_

#include "acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ACL_PROF_ACL_API 0x1ULL
#define ACL_PROF_TASK_TIME 0x2ULL
#define ACL_PROF_AICORE_METRICS 0x4ULL
#define ACL_PROF_AICPU 0x8ULL
#define ACL_PROF_HCCL_TRACE 0x20ULL
#define ACL_PROF_MSPROFTX 0x80ULL
#define ACL_PROF_RUNTIME_API 0x100ULL

typedef enum aclprofAicoreMetrics { ACL_AICORE_PIPE_UTILIZATION = 1 } aclprofAicoreMetrics;
typedef struct aclprofAicoreEvents aclprofAicoreEvents;
typedef struct aclprofConfig aclprofConfig;

aclError aclprofInit(const char* path, size_t length);
aclprofConfig* aclprofCreateConfig(uint32_t* devices, uint32_t count, aclprofAicoreMetrics metrics,
                                   aclprofAicoreEvents* events, uint64_t mask);
aclError aclprofStart(const aclprofConfig* config);
aclError aclprofStop(const aclprofConfig* config);
aclError aclprofFinalize(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
