#pragma once

#include <atomic>

namespace test {

// This program's operator new counts its calls, on all threads, and can fail one.
extern std::atomic<long> allocations;
extern std::atomic<long> failing_allocation;

}  // namespace test
