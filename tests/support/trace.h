#pragma once

#include <nlohmann/json.hpp>

#include "support/environment.h"

namespace test {

// Those whose `cat`, or whose `name` if they are metadata, is `kind`.
inline std::vector<nlohmann::json> events_in(const std::filesystem::path& trace, const std::string& kind) {
  std::vector<nlohmann::json> found;
  for (const nlohmann::json& event : nlohmann::json::parse(read_file(trace))) {
    if (event.at(event.at("ph") == "M" ? "name" : "cat") == kind) found.push_back(event);
  }
  return found;
}

}  // namespace test
