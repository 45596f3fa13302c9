#include "engine/mailbox.h"

#include "engine/context.h"

namespace hccl {
namespace {

bool listens_to(const Call& receive, int peer) { return receive.envelope.is_from_any_peer || receive.root == peer; }

}  // namespace

Mailbox::Mailbox(Context& context) : context_(context), is_link_busy_(static_cast<size_t>(context.ranks())) {}

Mailbox::Posting& Mailbox::post(const Call& receive) {
  if (const auto known = posting_of_.find(&receive); known != posting_of_.end()) return known->second->second;
  Postings single{{receive.envelope.tag, Posting{&receive}}};  // so that neither index changes if memory runs out
  auto& entry = posting_of_[&receive];
  entry = postings_.insert(single.extract(single.begin()));
  return entry->second;
}

const Mailbox::Posting* Mailbox::first_to_want(int peer, Signature message) const {
  if (!message.is_tagged()) return nullptr;
  for (auto [entry, end] = postings_.equal_range(message.tag()); entry != end; ++entry) {
    if (!entry->second.is_matched && listens_to(*entry->second.receive, peer)) return &entry->second;
  }
  return nullptr;
}

// As a transfer from this rank to itself.
const Mailbox::Errand* Mailbox::fetch(Posting& posting, Letters::iterator kept) {
  Letter& letter = kept->second;
  const Signature ours = Signature::of_tagged(*posting.receive);
  if (ours != letter.signature) {
    context_.resources().supervisor.report_mismatch(letter.peer, ours, letter.signature);
    return nullptr;
  }
  letter.is_taken = true;
  posting = {posting.receive, true, letter.peer, kept, {*posting.receive, ours, letter.peer}};
  posting.errand.call.root = context_.resources().rank;
  posting.errand.call.input = letter.bytes.get();
  return &posting.errand;
}

// Null if the message at the head of the link is for another receive to deal with.
const Mailbox::Errand* Mailbox::claim_link(Posting& posting, int peer, Signature theirs) {
  const Posting* const taker = first_to_want(peer, theirs);
  if (taker && taker != &posting) return nullptr;

  posting.peer = peer;
  // Its cursor refuses a message without a tag.
  posting.is_matched = taker || !theirs.is_tagged();
  if (posting.is_matched) {
    posting.errand = {*posting.receive, Signature::of_tagged(*posting.receive)};
  } else {
    auto bytes = std::make_unique_for_overwrite<std::byte[]>(theirs.count() * info(theirs.type()).size);
    posting.errand = {
        {.collective = Collective::kRecv, .type = theirs.type(), .count = theirs.count(), .output = bytes.get()},
        theirs};
    posting.letter = letters_.emplace(theirs.tag(), Letter{peer, theirs, std::move(bytes)});
  }
  posting.errand.call.root = posting.errand.sender = peer;
  is_link_busy_[static_cast<size_t>(peer)] = true;
  return &posting.errand;
}

const Mailbox::Errand* Mailbox::next_errand(const Call& receive) {
  Posting& posting = post(receive);
  // No later message may overtake a letter, whichever receive gets that.
  for (auto [kept, end] = letters_.equal_range(receive.envelope.tag); kept != end; ++kept) {
    const Letter& letter = kept->second;
    if (letter.is_taken || !listens_to(receive, letter.peer)) continue;
    const bool is_ours = letter.is_whole && first_to_want(letter.peer, letter.signature) == &posting;
    return is_ours ? fetch(posting, kept) : nullptr;
  }

  const Resources& resources = context_.resources();
  bool has_hope = false;
  std::optional<int> dead_peer;
  for (int peer = 0; peer < context_.ranks(); ++peer) {
    if (peer == resources.rank || !listens_to(receive, peer)) continue;
    // Before the look, so that a peer's last message is not missed.
    const bool is_gone = context_.is_gone(resources.connector, peer, Lane::kPointToPoint);
    const bool is_busy = is_link_busy_[static_cast<size_t>(peer)];
    Transport* const transport = is_busy ? nullptr : resources.connector.reach(peer, Lane::kPointToPoint);
    const Message* const next = transport ? transport->inlet(peer, Lane::kPointToPoint).peek(0, nullptr) : nullptr;
    if (const Errand* errand = next ? claim_link(posting, peer, Signature(next->label)) : nullptr) return errand;
    const bool may_send = !is_gone || is_busy || next;
    has_hope |= may_send;
    if (!may_send && resources.supervisor.has_died(peer)) dead_peer = peer;
  }
  if (!has_hope || dead_peer) {
    resources.supervisor.report_absence(dead_peer.value_or(awaited_peer(receive)), Signature::of_tagged(receive));
  }
  return nullptr;
}

bool Mailbox::end_errand(const Call& receive) noexcept {
  Posting& posting = posting_of_.find(&receive)->second->second;
  const std::optional<Letters::iterator> letter = std::exchange(posting.letter, std::nullopt);
  if (letter && posting.is_matched) {
    letters_.erase(*letter);
  } else {
    is_link_busy_[static_cast<size_t>(posting.peer)] = false;
    if (letter) (*letter)->second.is_whole = true;
  }
  if (posting.is_matched && receive.envelope.source) *receive.envelope.source = posting.peer;
  return posting.is_matched;
}

void Mailbox::withdraw(const Call& receive) noexcept {
  if (const auto entry = posting_of_.extract(&receive)) postings_.erase(entry.mapped());
}

int Mailbox::awaited_peer(const Call& receive) const {
  if (!receive.envelope.is_from_any_peer) return receive.root;
  const Resources& resources = context_.resources();
  int peer = 0;
  for (int ahead = 1; ahead < context_.ranks(); ++ahead) {
    peer = (resources.rank + ahead) % context_.ranks();
    if (!resources.supervisor.has_left(peer)) break;
  }
  return peer;
}

}  // namespace hccl
