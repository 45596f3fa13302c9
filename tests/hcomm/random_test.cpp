// The executor must run whatever the verifier accepts, and not only the kinds of step that our own algorithms use.
#include <algorithm>
#include <map>
#include <random>

#include "hcomm/algorithms.h"
#include "support/add_trial.h"
#include "support/gpu.h"

namespace test {
namespace {

// Makes up the steps of all ranks, one bundle of pieces after another, and keeps those of one rank. Sums and results
// travel along random trees, with needless copies and relays, and with steps fused at random.
class Improviser {
 public:
  Improviser(hcomm::Schedule& s, unsigned seed)
      : s_(s),
        random_(seed * 1000 + s.collective() + static_cast<unsigned>(s.root())),
        steps_(up_to(s.ranks()).size()) {}

  void write() {
    const bool cuts = is_any_of(s_, hcommAllReduce | hcommReduce | hcommBroadcast);
    const int count = cuts ? 1 + below(6) : s_.ranks();
    s_.cut(count);
    for (std::vector<int> left = shuffled(up_to(count)); !left.empty();) {
      pieces_ = take(left, cuts ? 1 + below(3) : 1);
      holders_.clear();
      for (const int rank : up_to(s_.ranks())) {
        if (starts_with_piece(s_, rank, pieces_.front())) holders_[rank] = hcommInput;
      }
      sum_up();
      spread();
      flush();
      if (below(3) == 0) s_.synchronize();
    }
  }

 private:
  int below(int end) { return static_cast<int>(random_() % static_cast<unsigned>(end)); }

  std::vector<int> shuffled(std::vector<int> numbers) {
    std::ranges::shuffle(numbers, random_);
    return numbers;
  }

  static std::vector<int> take(std::vector<int>& numbers, int most) {
    const auto first = numbers.end() - std::min<ptrdiff_t>(most, std::ssize(numbers));
    std::vector<int> taken(first, numbers.end());
    numbers.erase(first, numbers.end());
    return taken;
  }

  std::vector<int> some_order_of_holders() {
    std::vector<int> ranks;
    for (const auto& [rank, buffer] : holders_) ranks.push_back(rank);
    return shuffled(ranks);
  }

  std::vector<hcomm::Step>& steps_of(int rank) { return steps_[static_cast<size_t>(rank)]; }

  void keep(int rank, std::vector<int> from, hcommBuffer_t read, hcommBuffer_t write) {
    steps_of(rank).push_back({std::move(from), pieces_, read, write});
    holders_[rank] = write;
  }

  void send(int rank, const std::vector<int>& to, bool is_last_use) {
    if (holders_[rank] != hcommOutput && below(4) == 0) keep(rank, {}, holders_[rank], hcommScratch);
    std::vector<hcomm::Step>& steps = steps_of(rank);
    if (steps.empty() || !steps.back().to.empty() || steps.back().write != holders_[rank] || below(2) == 0) {
      return steps.push_back({.pieces = pieces_, .read = holders_[rank], .to = to});
    }
    steps.back().to = to;
    if (is_last_use && below(2) == 0) steps.back().write = hcommNoBuffer;
  }

  void sum_up() {
    while (holders_.size() > 1) {
      std::vector<int> ranks = some_order_of_holders();
      const int target = take(ranks, 1).front();
      std::vector<int> senders = take(ranks, 1 + below(3));
      for (int& sender : senders) {
        const int relay = !ranks.empty() && below(3) == 0 ? take(ranks, 1).front() : target;
        send(sender, {relay}, true);
        holders_.erase(sender);
        if (relay == target) continue;
        steps_of(relay).push_back({.from = {sender}, .pieces = pieces_, .to = {target}});
        sender = relay;
      }
      const bool finishes = holders_.size() == 1 && ends_with_piece(s_, target, pieces_.front()) && below(2) == 0;
      keep(target, senders, holders_[target], finishes ? hcommOutput : hcommScratch);
    }
  }

  void spread() {
    const bool reduces = is_any_of(s_, hcommAllReduce | hcommReduce | hcommReduceScatter);
    const auto wants_it = [&](int rank) { return ends_with_piece(s_, rank, pieces_.front()); };
    std::vector<int> left = shuffled(up_to(s_.ranks()));
    // A finished sum has no place on a rank that does not want it.
    const auto is_passed_over = [&](int rank) { return !wants_it(rank) && (reduces || below(2) == 0); };
    std::erase_if(left, [&](int rank) { return holders_.contains(rank) || is_passed_over(rank); });
    while (!left.empty()) {
      const int source = some_order_of_holders().front();
      const bool is_finished = reduces && holders_[source] == hcommOutput;
      const std::vector<int> receivers = take(left, 1 + below(3));
      send(source, receivers, false);
      for (const int rank : receivers) {
        keep(rank, {source}, hcommNoBuffer,
             is_finished || (wants_it(rank) && below(2) == 0) ? hcommOutput : hcommScratch);
      }
    }
    for (const int rank : some_order_of_holders()) {
      if (wants_it(rank) && holders_[rank] != hcommOutput) keep(rank, {}, holders_[rank], hcommOutput);
    }
  }

  void flush() {
    for (const hcomm::Step& step : steps_of(s_.rank())) s_.step(step);
    for (std::vector<hcomm::Step>& steps : steps_) steps.clear();
  }

  hcomm::Schedule& s_;
  std::mt19937 random_;
  std::vector<std::vector<hcomm::Step>> steps_;  // of each rank, for these pieces
  std::vector<int> pieces_;
  std::map<int, hcommBuffer_t> holders_;  // who has them, and where
};

void try_improvised(const std::function<void(int ranks, const std::function<void(const Rank&)>&)>& run) {
  const ScopedVariable forced("HCCL_ALGO", "improvised");
  const ScopedVariable short_slices("NCCL_BUFFSIZE", "700000");
  const ScopedVariable short_slots("HCCL_DEVICE_BUFFSIZE", "1");
  for (unsigned seed = 1; seed <= (is_full_run() ? 200 : 12) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const ScopedAlgorithm algorithm("improvised", kAllCollectives & ~unsigned{hcommAlltoAll},
                                    [=](hcomm::Schedule& s) { Improviser(s, seed).write(); });
    run(static_cast<int>(2 + seed % 4), [=](const Rank& self) {
      try_every_kind(self, seed % 40, hcclBfloat16, seed % 2 == 0 ? hcclAvg : kPreMulSum);
      try_every_kind(self, 30011 + seed, seed % 3 == 0 ? hcclFloat16 : hcclInt64);
      expect_adds_right(self, {hcclBfloat16}, {20011});
    });
  }
}

TEST(Improvised, MatchesTheReference) {
  try_improvised([](int ranks, const auto& body) { World(ranks).run(body); });
}

TEST(Improvised, MatchesTheReferenceOnDevices) {
  try_improvised([](int ranks, const auto& body) { GpuWorld(ranks).run(body); });
}

}  // namespace
}  // namespace test
