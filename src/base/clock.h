#pragma once

#include <chrono>

namespace hccl {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Time = Clock::time_point;

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace hccl
