#include "pcie/local_peer.h"

#include "base/mapping.h"
#include "base/process.h"

namespace hccl::pcie {

using enum ControlBlock::Stage;

uint32_t* doorbell_on(const platform::PinnedMemory& control_block) {
  return control_block.on_host
             ? control_block.device_pointer(&reinterpret_cast<ControlBlock*>(control_block.on_host.get())->doorbell)
             : nullptr;
}

// An inbox has whole pages to itself, so that a store which comes after it is freed cannot reach the caller's memory.
LocalPeer::LocalPeer(platform::Device& device, const InboxLayout& layout, Config config)
    : device_(device),
      layout_(layout),
      config_(std::move(config)),
      control_block_(device.pin(config_.our_device_area, ControlBlock::kBytes)),
      doorbell_block_(config_.doorbell_block ? device.pin(config_.doorbell_block, ControlBlock::kBytes)
                                             : platform::PinnedMemory()),
      inbox_(config_.may_use_peer_access ? device.allocate(round_up(layout.bytes(), kHugePage)) : nullptr) {
  ours().nonce = random_word() | 1;
  ours().has_inbox = inbox_ != nullptr;
  if (!inbox_) return;
  device.queue().clear(inbox_.get(), layout.control_bytes());
  ours().inbox = device.share(inbox_);
}

void LocalPeer::write_nonce() {
  if (inbox_ && theirs().has_inbox) outbox_ = device_.open(theirs().inbox);
  if (outbox_) {
    device_.queue().copy(outbox_.get(), control_block_.device_address(&ours().nonce), sizeof(ControlBlock::nonce));
  }
}

platform::PinnedMemory LocalPeer::pin_inbox(const std::shared_ptr<std::byte>& device_area) const {
  return device_.pin({device_area, device_area.get() + ControlBlock::kBytes}, layout_.bytes());
}

void LocalPeer::choose_inboxes() {
  if (ours().echo != theirs().nonce) {
    inbox_.reset();
    staged_in_ = pin_inbox(config_.their_device_area);
  }
  if (theirs().echo != ours().nonce) {
    outbox_.reset();
    staged_out_ = pin_inbox(config_.our_device_area);
  }
  is_done_ = true;
}

platform::Progress LocalPeer::advance() {
  if (is_done_) return platform::Progress::kDone;
  if (!device_.queue().is_idle()) return platform::Progress::kBlocked;
  ours().stage.store(stage_, std::memory_order_release);  // pairs with the peer's run of the next line
  if (theirs().stage.load(std::memory_order_acquire) < stage_) return platform::Progress::kBlocked;

  if (stage_ == kOffered) {
    write_nonce();
    stage_ = kWritten;
  } else if (stage_ == kWritten) {
    if (inbox_) {
      device_.queue().copy(control_block_.device_address(&ours().echo), inbox_.get(), sizeof(ControlBlock::echo));
    }
    stage_ = kChecked;
  } else {
    choose_inboxes();
  }
  return platform::Progress::kMoved;
}

platform::DeviceLinks::Link LocalPeer::link(platform::Lane lane, gpu::RingCounters* counters) const {
  std::byte* const incoming = inbox_ ? inbox_.get() : staged_in_.on_device;
  std::byte* const outgoing = outbox_ ? outbox_.get() : staged_out_.on_device;
  const bool stays_on_device = config_.shares_device && inbox_ && outbox_;
  gpu::Port input{.ours = layout_.controls(incoming, lane),
                  .theirs = layout_.controls(outgoing, lane),
                  .slots = layout_.slots(incoming, lane),
                  .counters = counters,
                  .doorbell = doorbell_on(doorbell_block_),
                  .peer = static_cast<uint32_t>(config_.rank),
                  .slot_count = static_cast<uint8_t>(slots_of(lane)),
                  .max_inline_bytes = static_cast<uint8_t>(config_.keeps_cells ? gpu::Cell::kMaxInlineBytes : 0),
                  .is_on_this_device = stays_on_device,
                  .is_partial = false,
                  // Only its own device is sure to reach the caller's memory, from whichever allocator that is.
                  .allows_zero_copy = stays_on_device && config_.shares_process && config_.keeps_cells};
  gpu::Port output = input;
  output.slots = layout_.slots(outgoing, lane);
  return {input, output, false};
}

}  // namespace hccl::pcie
