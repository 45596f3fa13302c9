#include "call_options.h"

#include <fmt/format.h>

#include <algorithm>

#include "algorithms/selection.h"
#include "base/error.h"
#include "base/text.h"

namespace hccl::cli {

Collective read_collective(std::string_view word, Collective last) {
  const std::optional<Collective> collective = collective_named(word);
  if (collective && *collective <= last) return *collective;
  reject("\"{}\" is no collective that this command takes; use one of {}", word, collective_names(last));
}

DataType read_type(std::string_view word) {
  if (const std::optional<DataType> type = type_named(word)) return *type;
  reject("\"{}\" is no type; use one of {}", word, type_names());
}

ReduceOp read_operator(std::string_view word) {
  const std::string name = lower_case(word);
  const auto found = std::ranges::find(kOpNames, name == "mulsum" ? "premulsum" : name);
  if (found != kOpNames.end()) return static_cast<ReduceOp>(found - kOpNames.begin());
  reject("\"{}\" is no operator; use one of {}", word, fmt::format("{}", fmt::join(kOpNames, ", ")));
}

size_t read_bytes(std::string_view word) {
  if (const size_t bytes = parse_size(word).value_or(0); bytes > 0) return bytes;
  reject("\"{}\" is no size; write a positive number of bytes, with K, M or G for powers of 1024", word);
}

}  // namespace hccl::cli
