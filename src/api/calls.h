#pragma once

#include "api/guard.h"
#include "engine/call/call.h"

namespace hccl::api {

inline engine::Call make_call(Collective collective, const void* input, void* output, size_t count, hcclDataType_t type,
                              int root = 0) {
  return {.collective = collective,
          .type = engine::to_type(type),
          .root = root,
          .count = count,
          .input = static_cast<const std::byte*>(input),
          .output = static_cast<std::byte*>(output)};
}

}  // namespace hccl::api
