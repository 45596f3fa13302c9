#include "shm/peer.h"

namespace hccl::shm {

Peer::Peer(int rank, Handles handles, size_t segment_bytes)
    : rank_(rank),
      segment_(Segment::open(handles.segment, segment_bytes)),
      header_(segment_.header()),
      doorbell_(std::move(handles.doorbell)),
      process_(handles.process) {
  for (Mapping& view : heap_views_) view = Mapping(handles.heap, 0, page_size(), Mapping::Owner::kPeer);
}

const std::byte* Peer::view_heap(Lane lane, size_t offset, size_t bytes) noexcept {
  constexpr size_t kGrowth = 256 << 20;
  Mapping& view = heap_views_[static_cast<size_t>(lane)];
  if (offset + bytes > view.size() && !view.grow(round_up(offset + bytes, kGrowth))) return nullptr;
  return view.data() + offset;
}

}  // namespace hccl::shm
