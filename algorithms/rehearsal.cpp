#include "algorithms/rehearsal.h"

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "algorithms/loans.h"
#include "algorithms/scratch_map.h"
#include "base/error.h"
#include "base/text.h"

namespace hccl {
namespace {

// Which data a slice of a piece holds.
struct Value {
  std::vector<int> contributors;  // sorted
  int piece = 0;
  int slice = 0;
  Form form = Form::kResult;
  uint64_t order = 0;  // equal for values that were summed the same way
};

// How many steps of each rank are known to have happened.
using VectorClock = std::vector<int>;

struct Message {
  std::vector<Value> values;
  std::vector<int> pieces;
  int slice = 0;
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
  std::vector<Loan> loans;
  ScratchMap scratch;
  std::unordered_map<Place, Value> memory;
  std::unordered_multimap<Place, std::shared_ptr<Message>> lent;
  std::map<int, std::deque<std::shared_ptr<Message>>> outboxes;
  std::deque<std::shared_ptr<Message>> fanned_out;  // slots come back in order, once all have read them
};

class Rehearsal {
 public:
  Rehearsal(std::span<const Schedule> schedules, const Scenario& scenario)
      : schedules_(schedules), scenario_(scenario), reduces_(info(scenario.pattern).reduces), ranks_(schedules.size()) {
    for (int rank = 0; rank < size(); ++rank) set_up(rank);
  }

  void run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < size(); ++rank) moved |= advance(rank);
    }
    for (int rank = 0; rank < size(); ++rank) {
      if (!at(rank).done) reject("rank {} step {} waits for ever", rank, at(rank).step);
      for (const auto& [peer, outbox] : at(rank).outboxes) {
        if (!outbox.empty()) reject("rank {} never receives a message from rank {}", peer, rank);
      }
    }
    for (int rank = 0; rank < size(); ++rank) check_output(rank);
  }

 private:
  using enum Collective;

  int size() const { return static_cast<int>(ranks_.size()); }
  int pieces() const { return schedules_.front().pieces; }
  Rank& at(int rank) { return ranks_[static_cast<size_t>(rank)]; }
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
    at(rank).loans = possible_loans(schedules_[static_cast<size_t>(rank)], reduces_);
    at(rank).scratch = ScratchMap(schedules_[static_cast<size_t>(rank)]);
    for (int piece = 0; piece < pieces(); ++piece) {
      for (int slice = 0; slice < scenario_.slices && has_input(rank, piece); ++slice) {
        const Form form = reduces_ ? Form::kInput : Form::kResult;
        at(rank).memory[place(rank, Buffer::kInput, piece, slice)] = {
            {rank}, piece, slice, form, static_cast<uint64_t>(rank)};
      }
    }
  }

  bool advance(int rank) {
    Rank& self = at(rank);
    const std::vector<Step>& steps = schedules_[static_cast<size_t>(rank)].steps;
    bool moved = false;
    for (; !self.done; ++self.tick, self.step = 0) {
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
      sent->values.push_back(combine(operands, step));
      if (part.write != Buffer::kNone) write(rank, part, slice, sent->values.back());
    }

    sent->slice = slice;
    sent->sent_at = self.clock;
    sent->unread = step.to.size();
    for (const int peer : step.to) self.outboxes[peer].push_back(sent);
    if (step.to.size() > 1) self.fanned_out.push_back(sent);
    const Loan loan = self.loans[self.step];
    if (loan.buffer != Buffer::kNone && (loan.safe_in_place || !scenario_.in_place)) {
      self.lent.emplace(place(rank, loan.buffer, step.parts.front().piece, slice), sent);
    }
  }

  std::shared_ptr<Message> receive(int rank, const Source& source, const std::vector<int>& pieces, int slice) {
    auto& outbox = at(source.peer).outboxes[rank];
    std::shared_ptr<Message> message = outbox.front();
    outbox.pop_front();
    // AlltoAll's pieces are renumbered on the way.
    const bool same_pieces =
        scenario_.pattern == kAllToAll ? message->pieces.size() == pieces.size() : message->pieces == pieces;
    if (!same_pieces || message->slice != slice) reject("expects other data than rank {} sends", source.peer);
    if (message->values.front().form != source.form) reject("expects another form than rank {} sends", source.peer);
    VectorClock& clock = at(rank).clock;
    std::ranges::transform(clock, message->sent_at, clock.begin(), std::ranges::max);
    message->reads.emplace_back(rank, clock[static_cast<size_t>(rank)]);
    --message->unread;
    return message;
  }

  Value read(int rank, const Part& part, int slice) {
    const auto found = at(rank).memory.find(place(rank, part.read, part.piece, slice));
    if (found == at(rank).memory.end() || found->second.slice != slice ||
        (reduces_ && found->second.form != form_of(part.read))) {
      reject("reads piece {} before it is written, or after it is overwritten", part.piece);
    }
    return found->second;
  }

  Value combine(const std::map<int, Value>& operands, const Step& step) const {
    Value sum = operands.begin()->second;
    if (!reduces_) return sum;
    for (auto next = std::next(operands.begin()); next != operands.end(); ++next) {
      const Value& operand = next->second;
      sum.contributors.insert(sum.contributors.end(), operand.contributors.begin(), operand.contributors.end());
      const std::array terms{std::min(sum.order, operand.order), std::max(sum.order, operand.order)};
      sum.order = fingerprint({reinterpret_cast<const char*>(terms.data()), sizeof terms});
    }
    std::ranges::sort(sum.contributors);
    if (const auto twice = std::ranges::adjacent_find(sum.contributors); twice != sum.contributors.end()) {
      reject("adds rank {} twice", *twice);
    }
    if (sum.form == Form::kResult && product_of(step) != Form::kResult) reject("reopens a finished sum");
    sum.form = product_of(step);
    if (sum.form == Form::kRounded) sum.order = ~sum.order;
    if (sum.form == Form::kResult && std::ssize(sum.contributors) != size()) reject("finishes a sum that lacks ranks");
    return sum;
  }

  void write(int rank, const Part& part, int slice, const Value& value) {
    Rank& self = at(rank);
    if (part.write == Buffer::kOutput && !has_output(rank, part.piece)) reject("writes outside the output");
    const Place target = place(rank, part.write, part.piece, slice);
    const bool changes_bytes =
        reduces_ || part.read == Buffer::kNone || place(rank, part.read, part.piece, slice) != target;
    for (auto [loan, end] = self.lent.equal_range(target); changes_bytes && loan != end; ++loan) {
      const auto is_past = [&](std::pair<int, int> read) {
        return self.clock[static_cast<size_t>(read.first)] >= read.second;
      };
      if (loan->second->unread > 0 || !std::ranges::all_of(loan->second->reads, is_past)) {
        reject("overwrites piece {} while it may be on loan", part.piece);
      }
    }
    self.memory[target] = value;
  }

  bool is_right(int rank, int piece, const Value& value) {
    if (value.form != Form::kResult || value.piece != (scenario_.pattern == kAllToAll ? rank : piece)) return false;
    if (reduces_) return sum_orders_.try_emplace(piece, value.order).first->second == value.order;
    return value.contributors == std::vector{is(kBroadcast, kScatter) ? scenario_.root : piece};
  }

  void check_output(int rank) {
    for (int piece = 0; piece < pieces(); ++piece) {
      for (int slice = 0; slice < scenario_.slices && has_output(rank, piece); ++slice) {
        const auto found = at(rank).memory.find(place(rank, Buffer::kOutput, piece, slice));
        if (found == at(rank).memory.end() || found->second.slice != slice || !is_right(rank, piece, found->second)) {
          reject("rank {} ends with piece {} missing, wrong, or summed in another order", rank, piece);
        }
      }
    }
  }

  std::span<const Schedule> schedules_;
  Scenario scenario_;
  bool reduces_;
  std::vector<Rank> ranks_;
  std::map<int, uint64_t> sum_orders_;
};

}  // namespace

Flaw rehearse(std::span<const Schedule> schedules, const Scenario& scenario) {
  try {
    Rehearsal(schedules, scenario).run();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace hccl
