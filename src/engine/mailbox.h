#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/call.h"
#include "engine/signature.h"

namespace hccl {

class Context;

// Matches tagged receives with what comes in. Links keep their order, so a message that nobody wants yet is set aside,
// but only while some receive waits for one behind it. All data moves by ordinary receives, which it hands out as
// errands.
class Mailbox {
 public:
  struct Errand {
    Call call;
    Signature signature;
    int sender = 0;  // the call's peer is this rank itself if it fetches what was set aside
  };

  explicit Mailbox(Context& context);

  // Posts `receive` the first time. Null while there is nothing for it to do.
  const Errand* next_errand(const Call& receive);
  // True if the errand has delivered its message, and false if it has only cleared the way.
  bool end_errand(const Call& receive) noexcept;
  void withdraw(const Call& receive) noexcept;

  // One of those that could end its wait.
  int awaited_peer(const Call& receive) const;

 private:
  // A message that has been set aside.
  struct Letter {
    int peer;
    Signature signature;
    std::unique_ptr<std::byte[]> bytes;
    bool is_whole = false;
    bool is_taken = false;
  };

  // By tag, and then in the order they came.
  using Letters = std::multimap<int, Letter>;

  struct Posting {
    const Call* receive;
    bool is_matched = false;
    int peer = 0;  // of its errand
    std::optional<Letters::iterator> letter{};
    Errand errand{};
  };
  using Postings = std::multimap<int, Posting>;

  Posting& post(const Call& receive);
  const Posting* first_to_want(int peer, Signature message) const;
  const Errand* fetch(Posting& posting, Letters::iterator kept);
  const Errand* claim_link(Posting& posting, int peer, Signature theirs);

  Context& context_;
  Postings postings_;
  std::unordered_map<const Call*, Postings::iterator> posting_of_;
  Letters letters_;
  std::vector<bool> is_link_busy_;
};

}  // namespace hccl
