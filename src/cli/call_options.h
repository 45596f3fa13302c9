#pragma once

#include <string_view>

#include "base/types.h"

namespace hccl::cli {

// These read a word of the command line, or throw an error that says what it may be.
Collective read_collective(std::string_view word, Collective last);
DataType read_type(std::string_view word);
ReduceOp read_operator(std::string_view word);
size_t read_bytes(std::string_view word);

}  // namespace hccl::cli
