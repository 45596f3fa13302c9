#include "rma/sender.h"

#include <lz4.h>

#include <cassert>
#include <cstring>

namespace hccl::rma {

bool Sender::can_zero_copy(const SgList::Rows& rows) const {
  if (!env_.config.is_zero_copy || env_.config.compresses) return false;
  return !rows.is_on_device() ||
         (rows.cached->is_nic_registered && rows.row_bytes >= platform::kMinGuaranteedZeroCopyBytes &&
          env_.slice_limits.max_message_bytes >= 4 * platform::kMinGuaranteedZeroCopyBytes);
}

void Sender::enqueue(Fragment fragment, SgList sg_list, std::function<void()> on_flushed) {
  const bool is_staged =
      std::ranges::any_of(sg_list.rows(), [&](const SgList::Rows& rows) { return needs_staging(rows); });
  pending_sends_.push_back({std::move(fragment), std::move(sg_list), std::move(on_flushed), is_staged});
  if (is_staged) ++unstaged_;
}

bool Sender::attach_references(Fragment& fragment, const SgList& sg_list) const {
  const auto can_be_opened = [](const SgList::Rows& rows) { return rows.cached->region->allocation != nullptr; };
  if (!env_.config.has_peer_access || !env_.config.is_zero_copy || sg_list.rows().empty() ||
      !std::ranges::all_of(sg_list.rows(), can_be_opened)) {
    return false;
  }
  for (const SgList::Rows& rows : sg_list.rows()) {
    const MemoryRegion& region = *rows.cached->region;
    fragment.references.push_back(
        {region.key, region.allocation_key, static_cast<uint64_t>(rows.start - region.allocation.get()), rows.stride});
    rows.cached->is_exported = true;
  }
  return true;
}

// Starts the device-to-host copies. Each row is staged at its offset in the fragment's data.
bool Sender::stage_ahead() {
  const size_t before = unstaged_;
  for (auto next = pending_sends_.begin(); unstaged_ > 0; ++next) {
    assert(next != pending_sends_.end());  // `unstaged_` counts those that await staging
    if (!next->awaits_staging) continue;
    next->staged = env_.staging->take_outgoing();
    if (!next->staged) break;
    std::byte* target = next->staged->on_device;
    for (const SgList::Rows& rows : next->sg_list.rows()) {
      for (size_t row = 0; row < rows.count && needs_staging(rows); ++row) {
        env_.staging->queue().copy(target + row * rows.row_bytes, rows.start + row * rows.stride, rows.row_bytes);
      }
      target += rows.count * rows.row_bytes;
    }
    next->ticket = env_.staging->queue().mark();
    next->awaits_staging = false;
    --unstaged_;
  }
  return unstaged_ != before;
}

void Sender::gather(PendingSend& pending_send, std::byte* target) {
  const size_t position = pending_send.sg_list.position();
  pending_send.sg_list.consume([&](const SgList::Rows& rows, const std::byte* address, size_t at, size_t bytes) {
    std::memcpy(target + at, rows.is_on_device() ? pending_send.staged->on_host.get() + position + at : address, bytes);
  });
}

bool Sender::send_fragment(PendingSend& pending_send) {
  if (pending_send.awaits_staging || (pending_send.staged && !env_.staging->queue().has_reached(pending_send.ticket))) {
    return false;
  }
  std::byte* const slot = outlet_.reserve(pending_send.fragment.encoded_bytes());
  if (!slot) return false;
  pending_send.fragment.encode(slot);
  pending_send.has_begun = true;
  return true;
}

// A slice that does not compress is sent as it is, which the receiver tells by its size.
std::span<const std::byte> Sender::compress(PendingSend& pending_send) {
  const auto [bytes, rows, address] = pending_send.sg_list.slice();
  compress_buffer_.resize(env_.slice_limits.max_message_bytes);
  packed_.resize(env_.slice_limits.max_message_bytes);
  const bool is_in_one_place = rows && !rows->is_on_device();
  if (is_in_one_place) {
    pending_send.sg_list.skip();
  } else {
    gather(pending_send, packed_.data());
  }
  const std::byte* const plain = is_in_one_place ? address : packed_.data();
  const int size = static_cast<int>(bytes);
  const auto shrunk = static_cast<size_t>(LZ4_compress_default(
      reinterpret_cast<const char*>(plain), reinterpret_cast<char*>(compress_buffer_.data()), size, size - 1));
  return {shrunk > 0 ? compress_buffer_.data() : plain, shrunk > 0 ? shrunk : bytes};
}

bool Sender::send_compressed(PendingSend& pending_send) {
  if (compressed_.empty()) compressed_ = compress(pending_send);
  std::byte* const slot = outlet_.reserve(compressed_.size());
  if (!slot) return false;
  std::ranges::copy(compressed_, slot);
  compressed_ = {};
  return true;
}

// The peer may map only what it has the right to read.
platform::Outlet::ZeroCopy Sender::try_zero_copy(CachedRegion& cached, std::span<const std::byte> slice) {
  const MemoryRegion& region = *cached.region;
  if (region.peers_may_read && !region.is_on_device) {
    const platform::Outlet::ZeroCopy result = outlet_.try_zero_copy_from({region.key, region.memory}, slice);
    cached.is_exported |= result == platform::Outlet::ZeroCopy::kAccepted;
    if (result != platform::Outlet::ZeroCopy::kRefused) return result;
  }
  return outlet_.try_zero_copy(slice, platform::Outlet::PayloadHint::kResult);
}

bool Sender::send_slice(PendingSend& pending_send) {
  if (env_.config.compresses) return send_compressed(pending_send);
  const auto [bytes, rows, address] = pending_send.sg_list.slice();
  if (rows && can_zero_copy(*rows)) {
    const platform::Outlet::ZeroCopy result = try_zero_copy(*rows->cached, {address, bytes});
    if (result == platform::Outlet::ZeroCopy::kFull) return false;
    if (result == platform::Outlet::ZeroCopy::kAccepted) {
      pending_send.sg_list.skip();
      zero_copy_bytes_ = bytes >= platform::kMinGuaranteedZeroCopyBytes ? zero_copy_bytes_ + bytes : 0;
      rows->cached->is_zero_copy_pending = true;
      return true;
    }
    if (rows->is_on_device()) throw Error(hcclInternalError, "a link has refused device memory that it had registered");
  }
  zero_copy_bytes_ = 0;
  std::byte* const slot = outlet_.reserve(bytes);
  if (slot) gather(pending_send, slot);
  return slot != nullptr;
}

bool Sender::send_next() {
  if (pending_sends_.empty()) return false;
  PendingSend& pending_send = pending_sends_.front();
  if (!(pending_send.has_begun ? send_slice(pending_send) : send_fragment(pending_send))) return false;
  outlet_.commit({});
  if (!pending_send.sg_list.at_end()) return true;
  if (pending_send.on_flushed) flush_callbacks_.push_back(std::move(pending_send.on_flushed));
  pending_sends_.pop_front();
  return true;
}

bool Sender::advance() {
  constexpr int kMaxMessagesPerPoll = 16;
  bool moved = stage_ahead();
  for (int sent = 0; !is_flushing_ && sent < kMaxMessagesPerPoll && send_next(); ++sent) moved = true;
  is_flushing_ |= !flush_callbacks_.empty();
  if (!is_flushing_) return outlet_.progress() || moved;

  const platform::Progress progress = outlet_.flush();
  if (progress == platform::Progress::kDone) {
    is_flushing_ = false;
    region_cache_.on_flushed();
    run_flush_callbacks();
  }
  return moved || progress != platform::Progress::kBlocked;
}

void Sender::run_flush_callbacks() {
  for (const auto& on_flushed : std::exchange(flush_callbacks_, {})) on_flushed();
}

}  // namespace hccl::rma
