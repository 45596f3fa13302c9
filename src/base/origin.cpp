#include "base/origin.h"

#include <cstdlib>

#include "base/document.h"
#include "base/settings.h"
#include "base/text.h"

namespace hccl {
namespace {

bool has_value(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  return value && *value != '\0';
}

// Throws the error again from its field, if it has one.
void blame_config_file(const Error& error) {
  const char* const path = std::getenv("HCCL_CONFIG_FILE");
  if (!path || *path == '\0' || error.code() != hcclInvalidArgument) return;
  for (const SettingSpec& spec : setting_specs()) {
    const std::string variable = fmt::format("HCCL_{}", spec.name);
    if (std::string_view(error.what()).find(variable + '=') == std::string_view::npos) continue;
    if (has_value(variable) || (spec.parse_nccl && has_value(fmt::format("NCCL_{}", spec.name)))) continue;
    const Field file = Field::load(path, INT32_MAX);
    for (const std::string& key : {lower_case(spec.name), lower_case(variable)}) {
      if (const Field* entry = file.find(key)) entry->reject("{}", error.what());
    }
  }
}

}  // namespace

Error with_origin(const Error& error) noexcept {
  try {
    blame_config_file(error);
    return error;
  } catch (...) {
    return current_error();
  }
}

}  // namespace hccl
