#include "control/profile/metrics.h"

#include <fmt/format.h>

#include "base/text.h"

namespace hccl {
namespace {

struct Metric {
  std::string_view name;
  std::string_view help;
  uint64_t Counts::*count;
  bool is_time = false;
};

constexpr auto kMetrics = std::to_array<Metric>({
    {"calls", "Calls that have succeeded.", &Counts::calls},
    {"packed_calls", "Calls that travelled with others.", &Counts::packed_calls},
    {"call_bytes", "The sizes of the calls' larger buffers.", &Counts::bytes},
    {"sent_bytes", "Payload sent.", &Counts::bytes_sent},
    {"received_bytes", "Payload received.", &Counts::bytes_received},
    {"busy_seconds", "Time from the calls' starts to their ends.", &Counts::busy_ns, true},
    {"waiting_seconds", "Time in which a peer held calls up.", &Counts::waiting_ns, true},
    {"retries", "TCP retransmissions, and paths that failed.", &Counts::retries},
    {"errors", "Calls that failed.", &Counts::errors},
});

struct Series {
  std::string labels;
  Counts counts;
};

std::string label_value(std::string_view text) {
  std::string escaped;
  for (const char letter : as_utf8(text)) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

void append_family(std::string& text, std::string_view scope, std::span<const Series> all) {
  if (all.empty()) return;
  for (const Metric& metric : kMetrics) {
    const std::string name = fmt::format("hccl_{}_{}_total", scope, metric.name);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} counter\n", name, metric.help);
    for (const Series& series : all) {
      const uint64_t count = series.counts.*metric.count;
      text += metric.is_time ? fmt::format("{}{{{}}} {:.9f}\n", name, series.labels, static_cast<double>(count) / 1e9)
                             : fmt::format("{}{{{}}} {}\n", name, series.labels, count);
    }
  }
}

}  // namespace

std::string metrics_text(std::span<const Ledger* const> ledgers) {
  std::vector<Series> communicators;
  std::vector<Series> links;
  for (const Ledger* ledger : ledgers) {
    const Identity& who = ledger->identity();
    const std::string labels = fmt::format(R"(comm="{}",name="{}",rank="{}")", who.id, label_value(who.name), who.rank);
    const Ledger::Reading reading = ledger->read();
    communicators.push_back({labels, reading.total});
    for (const auto& [peer, link] : reading.links) {
      links.push_back({fmt::format(R"({},peer="{}",path="{}")", labels, peer, link.path), link.counts});
    }
  }
  std::string text;
  append_family(text, "comm", communicators);
  append_family(text, "link", links);
  return text;
}

}  // namespace hccl
