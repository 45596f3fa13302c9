#include "hixl/inbox.h"

namespace hccl::hixl {

void Inbox::check_room() {
  constexpr size_t kMostNotes = 16384;
  const std::lock_guard lock(mutex_);
  if (notes_.size() < kMostNotes) return;
  throw Error(hcclInvalidUsage, "{} notifications wait there; take them with hixlTakeNotification", notes_.size());
}

void Inbox::add(hixlPeer_t peer, std::string note) {
  const std::lock_guard lock(mutex_);
  notes_.emplace_back(peer, std::move(note));
  news_.notify_one();
}

bool Inbox::take(hixlNotification_t& notification, Duration longest) {
  std::unique_lock lock(mutex_);
  if (!await(news_, lock, longest, [&] { return is_closed_ || !notes_.empty(); })) return false;
  if (is_closed_) throw Error(hcclInvalidUsage, "the endpoint was destroyed");
  const auto& [peer, note] = notes_.front();
  notification.peer = peer;
  notification.bytes = note.copy(notification.note, sizeof notification.note);
  notes_.pop_front();
  return true;
}

void Inbox::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  news_.notify_all();
}

}  // namespace hccl::hixl
