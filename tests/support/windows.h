#pragma once

#include "support/transfer.h"

namespace test {

inline hcclResult_t wait_for_signals(const Rank& self, int peer, int count, hcclStream_t stream = nullptr) {
  hcclWaitSignalDesc_t wait{count, peer, 0, 0};
  return hcclWaitSignal(1, &wait, self.comm, stream);
}

// Each rank puts `bytes` into its own part of every rank's window.
inline void expect_right_puts(const Rank& self, size_t bytes) {
  const auto ranks = static_cast<size_t>(self.ranks);
  hcclStream_t stream = self.gpu ? self.gpu->stream() : nullptr;
  const Buffer source(pattern(bytes, static_cast<unsigned>(self.rank)), {false, self.gpu});
  const Buffer memory(Bytes(ranks * bytes), {!self.gpu, self.gpu});
  hcclWindow_t window = nullptr;
  ASSERT_OK(hcclCommWindowRegister(self.comm, memory.data(), memory.size(), &window, HCCL_WIN_DEFAULT));
  std::vector<hcclWaitSignalDesc_t> waits;
  Bytes expected;
  for (int peer = 0; peer < self.ranks; ++peer) {
    EXPECT_OK(hcclPutSignal(source.data(), bytes, hcclUint8, peer, window, static_cast<size_t>(self.rank) * bytes, 0, 0,
                            0, self.comm, stream));
    waits.push_back({1, peer, 0, 0});
    std::ranges::copy(pattern(bytes, static_cast<unsigned>(peer)), std::back_inserter(expected));
  }
  EXPECT_OK(hcclWaitSignal(self.ranks, waits.data(), self.comm, stream));
  if (self.gpu) {
    EXPECT_OK(self.gpu->await(self.comm));
  }
  EXPECT_TRUE(memory.holds(expected));
  EXPECT_OK(hcclCommWindowDeregister(self.comm, window));
}

}  // namespace test
