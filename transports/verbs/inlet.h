#pragma once

#include "verbs/mr_table.h"

namespace hccl::verbs {

// Hands out messages where they lie in the ring, and fetches rendezvous messages with RDMA reads.
class VerbsInlet final : public platform::Inlet {
 public:
  VerbsInlet(Connection& connection, MrTable& mr_table) : connection_(connection), mr_table_(mr_table) {}

  const platform::Message* peek(size_t expected_bytes, std::byte* destination) noexcept override;
  // Always true: the RDMA read of a cancelled zero-copy message fails, so whatever was peeked is valid.
  bool release() noexcept override;
  void abandon() noexcept override { connection_.stop_awaiting(); }

  // Keeps the device from writing to the caller's buffer any longer.
  void cancel_zero_copy() noexcept;
  bool has_bad_header() const { return stage_ == Stage::kBadHeader; }

 private:
  enum class Stage : uint8_t { kHeader, kStripes, kReading, kAck, kWhole, kEnded, kBadHeader };

  bool advance(size_t expected_bytes, std::byte* destination) noexcept;
  Stage read_header(size_t expected_bytes, std::byte* destination) noexcept;
  void read_zero_copy(std::byte* payload, std::byte* destination) noexcept;
  bool has_next_header() const { return connection_.arrivals(0) > headers_; }
  bool has_all_stripes() const;

  Connection& connection_;
  MrTable& mr_table_;

  Stage stage_ = Stage::kHeader;
  platform::Message message_;
  uint64_t position_ = 0;
  uint64_t headers_ = 0;  // how many have been read
  uint64_t striped_ = 0;  // of those
  Connection::Tickets reads_{};
  std::shared_ptr<const MemoryRegion> dst_region_;
};

}  // namespace hccl::verbs
