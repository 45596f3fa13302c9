#pragma once

#include "engine/call.h"

namespace hccl {

// Checks a call's root, counts and buffers, and finds out whether it is in place.
void check_call(Call& call, int rank, int ranks);

// A receive must not write what a send beside it reads.
void check_apart(const Call& send, const Call& receive);

}  // namespace hccl
