#pragma once

#include <deque>

#include "rma/config.h"
#include "rma/fragment.h"

namespace hccl::rma {

// Sends fragments and their data over the link, in order. A slice of data goes zero-copy if the link accepts that, and
// is otherwise copied into the link's buffer (eager). Device memory that the NIC cannot read goes through Staging.
//
// The link is flushed only on demand: to release a deregistered region, or before a note is delivered.
class Sender {
 public:
  Sender(const ConnectionEnv& env, RegionCache& region_cache)
      : env_(env), region_cache_(region_cache), outlet_(env.transport.outlet({&env.peer, 1}, kLane)) {}

  // `on_flushed` runs once the fragment would arrive even if this process exited.
  void enqueue(Fragment fragment, SgList sg_list = {}, std::function<void()> on_flushed = {});
  // Gives the fragment references to `sg_list` in place of its data, if the peer can open them all.
  bool attach_references(Fragment& fragment, const SgList& sg_list) const;
  // False if a flush is under way already.
  bool request_flush() {
    if (is_flushing_) return false;
    is_flushing_ = true;
    return true;
  }

  bool try_flush() noexcept { return outlet_.flush() == platform::Progress::kDone; }

  bool advance();
  // The bytes sent zero-copy since the last copied slice, or the last slice so short that a link holds few bytes of
  // such.
  size_t zero_copy_bytes() const { return zero_copy_bytes_; }
  size_t backlog() const { return pending_sends_.size(); }
  bool is_idle() const { return pending_sends_.empty() && !is_flushing_; }
  void run_flush_callbacks();
  void close() noexcept { outlet_.abandon(); }

 private:
  struct PendingSend {
    Fragment fragment;
    SgList sg_list;
    std::function<void()> on_flushed;
    bool awaits_staging;
    Staging::Buffer staged{};
    platform::DeviceQueue::Ticket ticket = 0;
    bool has_begun = false;
  };

  bool can_zero_copy(const SgList::Rows& rows) const;
  bool needs_staging(const SgList::Rows& rows) const { return rows.is_on_device() && !can_zero_copy(rows); }
  bool stage_ahead();
  bool send_next();
  bool send_fragment(PendingSend& pending_send);
  platform::Outlet::ZeroCopy try_zero_copy(CachedRegion& cached, std::span<const std::byte> slice);
  bool send_slice(PendingSend& pending_send);
  std::span<const std::byte> compress(PendingSend& pending_send);
  bool send_compressed(PendingSend& pending_send);
  static void gather(PendingSend& pending_send, std::byte* target);

  const ConnectionEnv& env_;
  RegionCache& region_cache_;
  platform::Outlet& outlet_;
  std::deque<PendingSend> pending_sends_;
  size_t unstaged_ = 0;
  size_t zero_copy_bytes_ = 0;
  bool is_flushing_ = false;  // a flush ends only while the link is given nothing new
  std::vector<std::function<void()>> flush_callbacks_;
  std::vector<std::byte> packed_;
  std::vector<std::byte> compress_buffer_;
  std::span<const std::byte> compressed_;  // the next message, kept during backpressure
};

}  // namespace hccl::rma
