#pragma once

#include "base/error.h"

namespace hccl {

// Some settings are judged long after they were read. If `error` refuses one that the config file gave, this puts the
// file, line and field in front.
Error with_origin(const Error& error) noexcept;

}  // namespace hccl
