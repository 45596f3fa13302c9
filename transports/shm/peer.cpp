#include "shm/peer.h"

namespace hccl::shm {

Peer::Peer(int rank, Handles handles, const Layout& layout)
    : rank_(rank),
      segment_(Segment::open(handles.segment, layout.segment_bytes())),
      header_(segment_.header()),
      heap_views_(layout.lanes()),
      doorbell_(std::move(handles.doorbell)),
      process_(handles.process) {
  for (Mapping& view : heap_views_) view = Mapping(handles.heap, 0, page_size(), Mapping::Owner::kPeer);
}

const std::byte* Peer::view_heap(platform::Lane lane, size_t offset, size_t bytes) noexcept {
  constexpr size_t kGrowth = 256 << 20;
  Mapping& view = heap_views_[static_cast<size_t>(lane)];
  if (offset + bytes > view.size() && !view.grow(round_up(offset + bytes, kGrowth))) return nullptr;
  return view.data() + offset;
}

}  // namespace hccl::shm
