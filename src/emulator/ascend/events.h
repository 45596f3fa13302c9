#pragma once

namespace hccl::emulator::ascend {

// Lets go of the streams that wait for them to be recorded.
void destroy_events_of(int device);

}  // namespace hccl::emulator::ascend
