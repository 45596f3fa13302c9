/* Handles and results of Ascend's runtime, as hccl's emulator offers it.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef HCCL_ACL_BASE_H_
#define HCCL_ACL_BASE_H_

#include <stddef.h>
#include <stdint.h>

#include "error_codes/rt_error_codes.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int aclError;
typedef void* aclrtStream;
typedef void* aclrtEvent;
typedef void* aclrtContext;
typedef uint16_t aclFloat16;

#define ACL_SUCCESS 0
#define ACL_ERROR_NONE 0
#define ACL_ERROR_INVALID_PARAM 100000
#define ACL_ERROR_UNINITIALIZE 100001
#define ACL_ERROR_REPEAT_INITIALIZE 100002
#define ACL_ERROR_REPEAT_FINALIZE 100037
#define ACL_ERROR_BAD_ALLOC 200000
#define ACL_ERROR_API_NOT_SUPPORT 200001
#define ACL_ERROR_INVALID_DEVICE 200002
#define ACL_ERROR_FEATURE_UNSUPPORTED 200006
#define ACL_ERROR_INTERNAL_ERROR 500000
#define ACL_ERROR_FAILURE 500001
#define ACL_ERROR_RT_FAILURE 500003

/* Never NULL, even where there is no device. */
const char* aclrtGetSocName(void);

float aclFloat16ToFloat(aclFloat16 value);
/* Rounds to nearest, ties to even. */
aclFloat16 aclFloatToFloat16(float value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
