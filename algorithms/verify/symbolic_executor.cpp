#include "algorithms/verify/symbolic_executor.h"

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "algorithms/schedule/scratch_map.h"
#include "algorithms/schedule/zero_copy.h"
#include "base/error.h"
#include "base/text.h"

namespace hccl::algo {
namespace {

constexpr size_t kNobody = SIZE_MAX;

// Which data a slice of a piece holds.
struct Value {
  std::shared_ptr<const std::vector<int>> contributors;  // sorted; copies share it, or a job would need n^3 numbers
  int piece = 0;
  int slice = 0;
  ValueKind kind = ValueKind::kResult;
  uint64_t order = 0;       // equal for values that were summed the same way
  size_t writer = kNobody;  // the step that has put it where it is
};

// How many steps of each rank are known to have happened.
using VectorClock = std::vector<int>;

struct Message {
  std::vector<Value> values;
  std::vector<int> pieces;
  int slice = 0;
  size_t step = 0;  // of its sender
  VectorClock sent_at;
  size_t unread = 0;
  std::vector<std::pair<int, int>> reads;  // by which rank, in which of its steps
};

// A slice of a piece of a buffer.
using Place = uint64_t;
Place place_of(Buffer buffer, size_t piece, int slice) {
  return piece << 32 | static_cast<Place>(slice) << 8 | static_cast<Place>(buffer);
}

struct Rank {
  int tick = 0;
  size_t step = 0;
  bool done = false;
  VectorClock clock;
  std::vector<ZeroCopyOption> zero_copy_options;
  ScratchMap scratch;
  std::unordered_map<Place, Value> memory;
  std::unordered_multimap<Place, std::shared_ptr<Message>> zero_copy_sends;
  std::map<int, std::deque<std::shared_ptr<Message>>> outboxes;
  std::deque<std::shared_ptr<Message>> fanned_out;  // their slots are freed in order, once all receivers have read
};

class SymbolicExecutor {
 public:
  SymbolicExecutor(std::span<const Schedule> schedules, const Scenario& scenario)
      : schedules_(schedules), scenario_(scenario), reduces_(info(scenario.pattern).reduces), ranks_(schedules.size()) {
    for (int rank = 0; rank < size(); ++rank) set_up(rank);
  }

  void run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < size(); ++rank) moved |= advance(rank);
    }
    for (int rank = 0; rank < size(); ++rank) {
      if (!at(rank).done) report_deadlock(rank);
    }
    for (int rank = 0; rank < size(); ++rank) {
      for (const auto& [peer, outbox] : at(rank).outboxes) {
        if (outbox.empty()) continue;
        reject("rank {} step {} sends what rank {} never receives, in {}", rank, outbox.front()->step, peer,
               list_pieces(outbox.front()->pieces));
      }
    }
    for (int rank = 0; rank < size(); ++rank) check_output(rank);
  }

 private:
  using enum Collective;

  int size() const { return static_cast<int>(ranks_.size()); }
  int pieces() const { return schedules_.front().pieces; }
  Rank& at(int rank) { return ranks_[static_cast<size_t>(rank)]; }
  const std::vector<Step>& steps_of(int rank) const { return schedules_[static_cast<size_t>(rank)].steps; }
  bool is(Collective first, Collective second) const {
    return scenario_.pattern == first || scenario_.pattern == second;
  }

  bool has_input(int rank, int piece) const {
    if (is(kBroadcast, kScatter)) return rank == scenario_.root;
    return !is(kAllGather, kGather) || piece == rank;
  }
  bool has_output(int rank, int piece) const {
    if (is(kReduce, kGather)) return rank == scenario_.root;
    return !is(kReduceScatter, kScatter) || piece == rank;
  }

  Place place(int rank, Buffer buffer, int piece, int slice) {
    if (buffer == Buffer::kScratch) {
      return place_of(buffer, at(rank).scratch.slot(piece, static_cast<size_t>(slice)), 0);
    }
    return place_of(scenario_.in_place ? Buffer::kOutput : buffer, static_cast<size_t>(piece), slice);
  }

  void set_up(int rank) {
    at(rank).clock.resize(ranks_.size());
    at(rank).zero_copy_options = find_zero_copy_options(schedules_[static_cast<size_t>(rank)], reduces_);
    at(rank).scratch = ScratchMap(schedules_[static_cast<size_t>(rank)]);
    const auto itself = std::make_shared<const std::vector<int>>(1, rank);
    for (int piece = 0; piece < pieces(); ++piece) {
      for (int slice = 0; slice < scenario_.slices && has_input(rank, piece); ++slice) {
        const ValueKind kind = reduces_ ? ValueKind::kInput : ValueKind::kResult;
        at(rank).memory[place(rank, Buffer::kInput, piece, slice)] = {itself, piece, slice, kind,
                                                                      static_cast<uint64_t>(rank)};
      }
    }
  }

  bool advance(int rank) {
    Rank& self = at(rank);
    const std::vector<Step>& steps = steps_of(rank);
    bool moved = false;
    for (; !self.done; ++self.tick) {
      bool slices_left = false;
      for (const Step& step : steps) slices_left |= self.tick - step.lag < scenario_.slices;
      self.done = !slices_left;
      for (; self.step < steps.size(); ++self.step) {
        const int slice = self.tick - steps[self.step].lag;
        if (slice < 0 || slice >= scenario_.slices) continue;
        if (!can_run(rank, steps[self.step])) return moved;
        try {
          run_step(rank, steps[self.step], slice);
        } catch (const Error& error) {
          reject("rank {} step {} {}", rank, self.step, error.what());
        }
        moved = true;
      }
      self.step = 0;
    }
    return moved;
  }

  bool can_run(int rank, const Step& step) {
    Rank& self = at(rank);
    while (!self.fanned_out.empty() && self.fanned_out.front()->unread == 0) self.fanned_out.pop_front();
    const auto has_message = [&](const Source& source) { return !at(source.peer).outboxes[rank].empty(); };
    const auto has_slot = [&](int peer) { return std::ssize(self.outboxes[peer]) < scenario_.link_slots; };
    return std::ranges::all_of(step.from, has_message) && std::ranges::all_of(step.to, has_slot) &&
           (step.to.size() < 2 || std::ssize(self.fanned_out) < scenario_.link_slots);
  }

  // Follows the wait-for chain to its cause: a rank that waits for one that has ended, or that is part of a cycle.
  [[noreturn]] void report_deadlock(int rank) {
    std::vector<bool> is_passed(ranks_.size());
    for (;;) {
      const Step& step = steps_of(rank)[at(rank).step];
      const auto silent =
          std::ranges::find_if(step.from, [&](const Source& source) { return at(source.peer).outboxes[rank].empty(); });
      const int peer = silent != step.from.end() ? silent->peer : slowest_reader(rank, step);
      if (at(peer).done || is_passed[static_cast<size_t>(rank)]) {
        reject("rank {} step {} waits for ever to {} rank {}, which {}, in {}", rank, at(rank).step,
               silent != step.from.end() ? "receive from" : "send to", peer,
               at(peer).done ? "has ended" : fmt::format("waits at its step {}", at(peer).step), list_pieces(step));
      }
      is_passed[static_cast<size_t>(rank)] = true;
      rank = peer;
    }
  }

  // The peer whose unread messages leave `step` no free slot.
  int slowest_reader(int rank, const Step& step) {
    Rank& self = at(rank);
    for (const int peer : step.to) {
      if (std::ssize(self.outboxes[peer]) >= scenario_.link_slots) return peer;
    }
    const auto holds_the_oldest = [&](const auto& entry) {
      return std::ranges::count(entry.second, self.fanned_out.front()) > 0;
    };
    return std::ranges::find_if(self.outboxes, holds_the_oldest)->first;
  }

  void run_step(int rank, const Step& step, int slice) {
    Rank& self = at(rank);
    ++self.clock[static_cast<size_t>(rank)];
    auto sent = std::make_shared<Message>();
    for (const Part& part : step.parts) sent->pieces.push_back(part.piece);

    std::map<int, std::shared_ptr<Message>> received;
    for (const Source& source : step.from) received[source.peer] = receive(rank, source, sent->pieces, slice);
    for (size_t index = 0; index < step.parts.size(); ++index) {
      const Part& part = step.parts[index];
      std::map<int, Value> operands;
      for (const auto& [peer, message] : received) operands[peer] = message->values[index];
      if (part.read != Buffer::kNone) operands[rank] = read(rank, part, slice);
      sent->values.push_back(combine(operands, step, part.piece));
      if (part.write != Buffer::kNone) write(rank, part, slice, sent->values.back());
    }

    // Once all receivers have read a message, the zero-copy check needs only its `reads`. Free the rest.
    for (const auto& [peer, message] : received) {
      if (message->unread > 0) continue;
      message->sent_at = VectorClock();
      message->values = std::vector<Value>();
    }

    sent->slice = slice;
    sent->step = self.step;
    sent->sent_at = self.clock;
    sent->unread = step.to.size();
    for (const int peer : step.to) self.outboxes[peer].push_back(sent);
    if (step.to.size() > 1) self.fanned_out.push_back(sent);
    const ZeroCopyOption zero_copy = self.zero_copy_options[self.step];
    if (zero_copy.buffer != Buffer::kNone && (zero_copy.safe_in_place || !scenario_.in_place)) {
      self.zero_copy_sends.emplace(place(rank, zero_copy.buffer, step.parts.front().piece, slice), sent);
    }
  }

  std::shared_ptr<Message> receive(int rank, const Source& source, const std::vector<int>& pieces, int slice) {
    auto& outbox = at(source.peer).outboxes[rank];
    std::shared_ptr<Message> message = outbox.front();
    outbox.pop_front();
    // AlltoAll's pieces are renumbered on the way.
    const bool same_pieces =
        scenario_.pattern == kAllToAll ? message->pieces.size() == pieces.size() : message->pieces == pieces;
    if (!same_pieces) {
      reject("expects other data than rank {} sends: {}, where its step {} has {}{}", source.peer, list_pieces(pieces),
             message->step, list_pieces(message->pieces),
             std::ranges::is_permutation(pieces, message->pieces) ? " in another order" : "");
    }
    if (message->slice != slice) {
      reject("expects other data than rank {} sends: slice {} of {}, where its step {} has slice {}", source.peer,
             slice, list_pieces(pieces), message->step, message->slice);
    }
    if (message->values.front().kind != source.kind) {
      reject("expects another form than rank {} sends, in {}", source.peer, list_pieces(pieces));
    }
    VectorClock& clock = at(rank).clock;
    std::ranges::transform(clock, message->sent_at, clock.begin(), std::ranges::max);
    message->reads.emplace_back(rank, clock[static_cast<size_t>(rank)]);
    --message->unread;
    return message;
  }

  Value read(int rank, const Part& part, int slice) {
    const auto found = at(rank).memory.find(place(rank, part.read, part.piece, slice));
    if (found == at(rank).memory.end() || found->second.slice != slice ||
        (reduces_ && found->second.kind != value_kind_of(part.read))) {
      reject("reads piece {} before it is written, or after it is overwritten", part.piece);
    }
    return found->second;
  }

  static Value add_up(const std::map<int, Value>& operands, int piece) {
    Value sum = operands.begin()->second;
    if (operands.size() == 1) return sum;
    std::vector<int> contributors = *sum.contributors;
    for (auto next = std::next(operands.begin()); next != operands.end(); ++next) {
      const Value& operand = next->second;
      contributors.insert(contributors.end(), operand.contributors->begin(), operand.contributors->end());
      const std::array terms{std::min(sum.order, operand.order), std::max(sum.order, operand.order)};
      sum.order = fingerprint({reinterpret_cast<const char*>(terms.data()), sizeof terms});
    }
    std::ranges::sort(contributors);
    if (const auto twice = std::ranges::adjacent_find(contributors); twice != contributors.end()) {
      reject("adds rank {} twice, in piece {}", *twice, piece);
    }
    sum.contributors = std::make_shared<const std::vector<int>>(std::move(contributors));
    return sum;
  }

  std::vector<int> ranks_missing_from(const Value& sum) const {
    std::vector<int> missing;
    for (int rank = 0; rank < size(); ++rank) {
      if (!std::ranges::binary_search(*sum.contributors, rank)) missing.push_back(rank);
    }
    return missing;
  }

  Value combine(const std::map<int, Value>& operands, const Step& step, int piece) const {
    Value sum = add_up(operands, piece);
    if (!reduces_) return sum;
    if (sum.kind == ValueKind::kResult && produced_kind(step) != ValueKind::kResult) {
      reject("reopens a finished sum, in piece {}", piece);
    }
    sum.kind = produced_kind(step);
    if (sum.kind == ValueKind::kRounded) sum.order = ~sum.order;
    if (sum.kind == ValueKind::kResult && std::ssize(*sum.contributors) != size()) {
      reject("finishes a sum that lacks {}, in piece {}", list_ranks(ranks_missing_from(sum)), piece);
    }
    return sum;
  }

  void write(int rank, const Part& part, int slice, const Value& value) {
    Rank& self = at(rank);
    if (part.write == Buffer::kOutput && !has_output(rank, part.piece)) {
      reject("writes outside the output, in piece {}", part.piece);
    }
    const Place target = place(rank, part.write, part.piece, slice);
    const bool changes_bytes =
        reduces_ || part.read == Buffer::kNone || place(rank, part.read, part.piece, slice) != target;
    for (auto [zero_copy, end] = self.zero_copy_sends.equal_range(target); changes_bytes && zero_copy != end;
         ++zero_copy) {
      const auto is_past = [&](std::pair<int, int> read) {
        return self.clock[static_cast<size_t>(read.first)] >= read.second;
      };
      if (zero_copy->second->unread > 0 || !std::ranges::all_of(zero_copy->second->reads, is_past)) {
        reject("overwrites piece {} while a zero-copy send may be reading it", part.piece);
      }
    }
    Value& stored = self.memory[target];
    stored = value;
    stored.writer = self.step;
  }

  void check_result(int rank, int piece, int slice) {
    const auto found = at(rank).memory.find(place(rank, Buffer::kOutput, piece, slice));
    if (found == at(rank).memory.end() || found->second.writer == kNobody) {
      reject("rank {} ends with piece {} missing from its output, after {} steps", rank, piece, steps_of(rank).size());
    }
    const Value& value = found->second;
    if (reduces_) {
      const auto [first, order] = sum_orders_.try_emplace(piece, rank, value.order).first->second;
      if (value.order == order) return;
      reject("rank {} step {} writes a sum made in another order than rank {}'s, in piece {}", rank, value.writer,
             first, piece);
    }
    const int owner = is(kBroadcast, kScatter) ? scenario_.root : piece;
    const int wanted = scenario_.pattern == kAllToAll ? rank : piece;
    if (value.contributors->front() == owner && value.piece == wanted) return;
    reject("rank {} step {} writes rank {}'s piece {} where rank {}'s piece {} belongs, in piece {}", rank,
           value.writer, value.contributors->front(), value.piece, owner, wanted, piece);
  }

  void check_output(int rank) {
    for (int piece = 0; piece < pieces(); ++piece) {
      for (int slice = 0; slice < scenario_.slices && has_output(rank, piece); ++slice) {
        check_result(rank, piece, slice);
      }
    }
  }

  std::span<const Schedule> schedules_;
  Scenario scenario_;
  bool reduces_;
  std::vector<Rank> ranks_;
  std::map<int, std::pair<int, uint64_t>> sum_orders_;  // of each piece, on the first rank that has it
};

}  // namespace

VerifyError execute_symbolically(std::span<const Schedule> schedules, const Scenario& scenario) {
  try {
    SymbolicExecutor(schedules, scenario).run();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace hccl::algo
