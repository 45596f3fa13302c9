#pragma once

#include "engine/context.h"
#include "engine/cursor.h"

namespace hccl {

// Lets one call's cursor begin its slices in turn with other work.
class Pace {
 public:
  // A call that has the caller's thread and the process's links to itself is not paced at all.
  void start(Context& context, const Call& call, bool is_critical, Cursor& cursor) noexcept;
  // Before each advance of the cursor, which must wait if this is false.
  bool lets_advance(Cursor& cursor) { return !cursor.awaits_slice() || !(is_giving_way_ = !take_turn(cursor)); }
  void end() noexcept;

  // No doorbell rings when that is over.
  bool is_giving_way() const { return is_giving_way_; }

 private:
  bool take_turn(Cursor& cursor);

  Standing* standing_ = nullptr;
  Arbiter* arbiter_ = nullptr;
  Priority priority_{};
  size_t slice_bytes_ = 0;
  Duration slice_time_{};
  bool has_claimed_ = false;
  bool is_giving_way_ = false;
};

}  // namespace hccl
