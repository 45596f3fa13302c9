#include "verbs/path.h"

namespace hccl::verbs {

std::optional<std::string> VerbsPath::find_error(Time now) {
  // The device may take a minute to give up, and never does if its own link is down.
  constexpr Duration kTimeout = std::chrono::seconds(1);
  return connection_.find_link_error(now, kTimeout);
}

std::optional<std::string> VerbsPath::fatal_error() const {
  if (inlet_.has_bad_header()) return "a message has an impossible header";
  return std::nullopt;
}

void VerbsPath::close() noexcept {
  connection_.close("it has been replaced");
  cancel_zero_copy();
}

bool VerbsPath::is_quiescent() noexcept {
  connection_.poll();
  bool all_are = true;
  for (const auto& rail : connection_.rails()) all_are &= rail->is_quiescent();
  return all_are;
}

void VerbsPath::arm() noexcept {
  for (const auto& rail : connection_.rails()) rail->arm();
}

void VerbsPath::cancel_zero_copy() noexcept {
  outlet_.cancel_zero_copy();
  inlet_.cancel_zero_copy();
}

}  // namespace hccl::verbs
