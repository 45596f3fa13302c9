#pragma once

#include <span>
#include <string>

#include "control/profile/ledger.h"

namespace hccl {

// In Prometheus's text format.
std::string metrics_text(std::span<const Ledger* const> ledgers);

}  // namespace hccl
