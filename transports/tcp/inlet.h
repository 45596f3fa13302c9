#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "base/counter.h"
#include "tcp/rail.h"

namespace hccl::tcp {

// Reads one message at a time, straight to where it belongs. The kernel buffers the rest.
class TcpInlet final : public platform::Inlet {
 public:
  TcpInlet(std::span<Rail> rails, size_t max_message_bytes);

  const platform::Message* peek(size_t expected_bytes, std::byte* destination) noexcept override;
  bool release() noexcept override;
  void abandon() noexcept override { stage_ = Stage::kIdle; }
  // If part of a message has been received into the caller's buffer, the link delivers nothing more.
  void cancel_zero_copy() noexcept;

  // These are about the rails that the last peek() found empty.
  void add_events(std::pmr::vector<pollfd>& events) const;
  const Rail* ended_rail() const;

  // The bytes that arrived after their message had begun, and the time spent waiting for them. These show the link's
  // real speed. From any thread.
  uint64_t slow_bytes() const { return slow_bytes_.value(); }
  uint64_t slow_ns() const { return slow_ns_.value(); }

 private:
  enum class Stage : uint8_t { kIdle, kHeader, kParts, kWhole, kEnded };

  void read_header(size_t expected_bytes, std::byte* destination) noexcept;
  void read_parts() noexcept;
  void time_the_rest() noexcept;
  bool awaits(size_t rail) const;

  std::span<Rail> rails_;
  size_t max_message_bytes_;
  std::unique_ptr<std::byte[]> bounce_;  // for a payload that cannot go straight to its destination

  Stage stage_ = Stage::kIdle;
  Header header_{};
  size_t header_bytes_ = 0;
  std::array<size_t, kMaxRails> received_{};
  std::byte* target_ = nullptr;
  platform::Message message_;

  size_t late_bytes_ = 0;  // of this message, if it is being timed
  Time late_since_;
  Counter slow_bytes_;
  Counter slow_ns_;
};

}  // namespace hccl::tcp
