/* Ascend's runtime on hccl's emulated devices. docs/emulator.md has its rules.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef HCCL_ACL_H_
#define HCCL_ACL_H_

#include "acl_base.h"
#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* No other call needs it. `config_path` is NULL, empty, or a readable file, which sets nothing. */
aclError aclInit(const char* config_path);
aclError aclFinalize(void);

/* The thread's latest failure, or an empty text. The next failure overwrites it. */
const char* aclGetRecentErrMsg(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
