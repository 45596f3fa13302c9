// kv_cache_perf: moves one sequence's KV cache between two processes, in turns with the plainest ways to do that.
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <fstream>
#include <optional>

#include "benchmarks/kv_cache/rivals.h"

namespace bench {
namespace {

constexpr double kTimeoutSeconds = 600;

struct Options {
  hixlKvLayout_t layout = HIXL_KV_LAYOUT_INITIALIZER;
  size_t tokens = 4096;
  int turns = 5;
  bool is_shared = false;
  bool pulls = false;
  bool is_sparse = false;
  bool is_launched = false;

  uint64_t kept_bits() const { return is_sparse ? 0xffff : UINT64_MAX; }
};

double kib_in(const char* path, const std::string& field) {
  std::ifstream file(path);
  double kib = 0;
  for (std::string word; file >> word;) {
    if (word == field) file >> kib;
  }
  return kib;
}

// Of both processes, with each shared page counted once, and with their page tables.
double mib_in_use(const Job& job) {
  double mib = (kib_in("/proc/self/smaps_rollup", "Pss:") + kib_in("/proc/self/status", "VmPTE:")) / 1024;
  check(hcclAllReduce(&mib, &mib, 1, hcclFloat64, hcclSum, job.comm, nullptr));
  return mib;
}

// One rank's end of the transfers.
class Side {
 public:
  Side(const Job& job, const Options& options, const Cache& cache)
      : job_(job), options_(options), own_(cache.blocks_of(job.rank)), theirs_(cache.blocks_of(1 - job.rank)) {
    check(hixlEndpointCreate(&endpoint_, nullptr, nullptr, nullptr));
    cache_ = cache.offer(endpoint_);
    address_ = text_from(kDecoder, hixlEndpointGetAddress);
    const std::string token = text_from(kDecoder, hixlEndpointGetToken);
    if (job.rank == kPrefiller) {
      check(hixlConnect(&peer_, endpoint_, address_.c_str(), token.c_str(), kTimeoutSeconds));
      check(hixlWrite(peer_, nullptr, 0, "", 0, nullptr));
    } else {
      hixlNotification_t hello{};
      check(hixlTakeNotification(endpoint_, &hello, kTimeoutSeconds));
      peer_ = hello.peer;
    }
    check(hixlKvRemoteOpen(&remote_, peer_, "cache"));
  }
  ~Side() {
    hixlKvRemoteClose(remote_);
    hixlEndpointDestroy(endpoint_);
  }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  const std::string& decoders_address() const { return address_; }
  std::string transport() const {
    const char* name = nullptr;
    check(hixlPeerGetTransport(peer_, &name));
    return name;
  }

  // The decoder calls `on_first_layer` once that has arrived, and the prefiller at once.
  void move(const std::function<void()>& on_first_layer) const {
    hixlKvSequence_t sequence = HIXL_KV_SEQUENCE_INITIALIZER;
    sequence.blocks = own_.data();
    sequence.blockCount = own_.size();
    sequence.tokens = options_.tokens;
    const hixlKvPlace_t place{remote_, theirs_.data(), theirs_.size()};
    const bool is_decoder = job_.rank == kDecoder;
    from_rank(job_, kDecoder, 'g');  // so that nothing moves before the decoder's clock has started
    hixlTransfer_t transfer = nullptr;
    if (is_decoder == options_.pulls) {
      check((is_decoder ? hixlKvPull : hixlKvPush)(cache_, &sequence, &place, 1, &transfer));
    }
    if (is_decoder) check(hixlKvWaitLayer(cache_, sequence.id, 0, kTimeoutSeconds));
    on_first_layer();
    if (is_decoder) check(hixlKvWaitLayer(cache_, sequence.id, options_.layout.layers - 1, kTimeoutSeconds));
    check(hixlTransferDestroy(transfer));
    check(hixlKvRelease(cache_, sequence.id));
  }

 private:
  std::string text_from(int root, hcclResult_t (*get)(hixlEndpoint_t, const char**)) const {
    const char* own = nullptr;
    check(get(endpoint_, &own));
    std::array<char, 2048> text{};
    std::string_view(own).copy(text.data(), text.size() - 1);
    return from_rank(job_, root, text).data();
  }

  const Job& job_;
  const Options& options_;
  std::vector<int> own_;
  std::vector<int> theirs_;
  std::string address_;
  hixlEndpoint_t endpoint_ = nullptr;
  hixlKvCache_t cache_ = nullptr;
  hixlPeer_t peer_ = nullptr;
  hixlKvRemote_t remote_ = nullptr;
};

struct Times {
  std::vector<double> hixl;
  std::vector<double> first_layer;
  std::vector<double> copy;
  std::vector<double> rival;
};

void report(const Times& times, const char* rival, size_t bytes) {
  const double ours = quantile(times.hixl, 0.5);
  const auto line = [&](const char* name, const std::vector<double>& its) {
    const double took = quantile(its, 0.5);
    fmt::print("{:<24}{:>10.1f}{:>10.2f}{:>11.0f}%\n", name, took * 1e3, static_cast<double>(bytes) / took / 1e9,
               100 * took / ours);
  };
  fmt::print("{:<24}{:>10}{:>10}{:>12}\n", "", "ms", "GB/s", "hixl's rate");
  line("hixl", times.hixl);
  line("memcpy", times.copy);
  if (!times.rival.empty()) line(rival, times.rival);
  const double first = quantile(times.first_layer, 0.5);
  fmt::print("first layer: {:.1f} ms, {:.1f}% of the total\n", first * 1e3, 100 * first / ours);
}

int run(const Options& options) {
  const Job job;
  if (job.ranks != 2) throw std::runtime_error("launch two ranks");
  const bool is_decoder = job.rank == kDecoder;
  const Cache cache(options.layout, options.is_shared);
  if (!is_decoder) cache.fill(job.rank, options.kept_bits());
  const Slab other = allocate(is_decoder ? cache.bytes() : 1, options.is_shared);
  const double mib_before = mib_in_use(job);

  const Side side(job, options, cache);
  const bool is_near = side.transport() == "shm";
  const BlockReader reader(job, cache);
  std::optional<PlainStream> stream;
  if (!is_near) stream.emplace(job, side.decoders_address());

  Times times;
  // It also wipes the cache, so that each way starts alike, and the check sees only what hixl has brought.
  const auto copy = [&] {
    times.copy.push_back(job.time([&] { std::memcpy(cache.data(), other.get(), is_decoder ? cache.bytes() : 0); }));
  };
  size_t wrong_words = 0;
  for (int turn = -1; turn < options.turns; ++turn) {
    if (turn == 0) times = {};  // the first warms up
    copy();
    bool has_rival = true;
    const double took =
        job.time([&] { stream ? stream->move(cache) : static_cast<void>(has_rival = !is_decoder || reader.read()); });
    if (has_rival) times.rival.push_back(took);
    copy();
    times.hixl.push_back(
        job.time([&] { side.move([&, start = seconds()] { times.first_layer.push_back(seconds() - start); }); }));
    if (is_decoder) wrong_words += cache.count_wrong_words(job.rank, options.kept_bits());
  }
  double mib_within = 0;
  job.time([&] { side.move([&] { mib_within = mib_in_use(job); }); });
  const double mib_after = mib_in_use(job);
  if (!is_decoder) return 0;

  fmt::print("# {} of {:.0f} MiB over {}, in {} blocks of {} KiB of {} memory; median of {} turns\n",
             options.pulls ? "Pull" : "Push", static_cast<double>(cache.bytes()) / (1 << 20), side.transport(),
             cache.bytes() / cache.block_bytes(), cache.block_bytes() >> 10,
             options.is_shared ? "hcclMemAlloc" : "plain", options.turns);
  report(times, is_near ? "process_vm_readv loop" : "plain socket", cache.bytes());
  fmt::print("extra memory: {:.1f} MiB\nwrong words: {}\n", std::max(mib_within, mib_after) - mib_before, wrong_words);
  return wrong_words == 0 ? 0 : 1;
}

// The decoder is the parent, since a kernel may let a process read only its children.
int run_both(const Options& options) {
  setenv("HCCL_WORLD_SIZE", "2", 1);
  setenv("HCCL_JOB_ID", fmt::format("kv_cache_perf-{}", getpid()).c_str(), 1);
  const auto child = static_cast<pid_t>(checked(fork(), "fork"));
  setenv("HCCL_RANK", std::to_string(child == 0 ? kPrefiller : kDecoder).c_str(), 1);
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int status = run(options);
  int childs_status = 0;
  if (child != 0) waitpid(child, &childs_status, 0);
  return childs_status == 0 ? status : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::Options options;
  hixlKvLayout_t& layout = options.layout;
  CLI::App app("Times the transfer of an fp16 KV cache between two processes, and checks what arrives.");
  const auto number = [&](const char* name, auto& value, int fallback, const char* meaning) {
    app.add_option(name, value, meaning)->default_val(fallback)->check(CLI::Range(1, 1 << 24));
  };
  number("--layers", layout.layers, 32, "Layers");
  number("--heads", layout.heads, 32, "Heads in a layer");
  number("--head-size", layout.headSize, 128, "Elements in a head, a multiple of 4");
  number("--tokens", options.tokens, 4096, "Tokens, a multiple of those in a block");
  number("--block-tokens", layout.blockTokens, 16, "Tokens in a block");
  number("--turns", options.turns, 5, "Timed turns of each way");
  app.add_flag("--shared", options.is_shared, "Take the caches from hcclMemAlloc");
  app.add_flag("--pull", options.pulls, "The decoder pulls, where the prefiller would push");
  app.add_flag("--sparse", options.is_sparse, "Three elements in four are 0, for trying compression");
  app.add_flag("--launched", options.is_launched, "Be one of a launcher's two ranks, and start no second process");
  CLI11_PARSE(app, argc, argv);
  if (layout.headSize % 4 != 0) throw std::runtime_error("--head-size must be a multiple of 4");
  if (options.tokens % layout.blockTokens != 0) {
    throw std::runtime_error("--tokens must be a multiple of --block-tokens");
  }
  layout.blocks = options.tokens / layout.blockTokens;
  return options.is_launched ? bench::run(options) : bench::run_both(options);
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "kv_cache_perf: %s\n", error.what());
  return 1;
}
