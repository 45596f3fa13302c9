#include "control/process_manager.h"

namespace hccl {

std::optional<ManagedJob> ask_process_manager() { return std::nullopt; }

}  // namespace hccl
