#include "profile/export/counters.h"

#include <bit>
#include <limits>

#include "decoders/access.h"
#include "profile/analysis/hazards.h"
#include "profile/schema/latency_bucket.h"
#include "profile/table/table.h"

namespace memd {
namespace {

// With the host's own series, and what members may yet add, that stays under about 1,500.
constexpr size_t kMaxSeries = 1100;
constexpr int kFirstEdgeBits = 3, kLastEdgeBits = 13;

struct Family {
  const char* name;
  const char* help;
  // Beside `workload`. A family with one leaves out the samples for which it is unknown.
  std::vector<std::pair<const char*, const Key*>> labels;
  uint64_t Measures::* measure = &Measures::accesses;
};

const std::vector<Family>& AllFamilies() {
  static const auto& families = *new std::vector<Family>{
      {"memd_accesses_total",
       "Estimated memory accesses or page faults.",
       {{"op", KeyNamed("op")}, {"level", KeyNamed("mem")}, {"hops", KeyNamed("hops")}}},
      {"memd_latency_cycles_total",
       "Estimated cycles that loads took.",
       {{"level", KeyNamed("mem")}, {"hops", KeyNamed("hops")}},
       &Measures::scaled_weight},
      {"memd_snoops_total", "Estimated accesses by what other caches answered.", {{"result", KeyNamed("snoop")}}},
      {"memd_tlb_accesses_total", "Estimated accesses by the data TLB's result.", {{"result", KeyNamed("tlb")}}},
      {"memd_workload_samples_total", "The samples behind the estimates.", {}, &Measures::samples},
      // The last has a label that is no key.
      {"memd_hazards_total", "Estimated operations that met a hazard. One may meet several.", {{"cause", nullptr}}},
  };
  return families;
}

std::string Printed(const Key* key, Code code) {
  std::string text;
  key->Print(code, text);
  return text;
}

bool IsLoad(Code op) { return static_cast<Op>(op) == Op::kLoad; }

}  // namespace

void ProfileCounters::Add(const Window& window) {
  static const auto& class_keys = *new KeyList(Keys("workload,op,mem,hops,snoop,tlb"));
  static const auto& hazard_keys = *new KeyList(Keys("workload," + std::string(HazardReport::kKeys)));
  static const auto& latency_keys = *new KeyList(Keys("op,mem,latency"));
  const absl::StatusOr<v1::Table> classes = window.Unpack(class_keys);
  const absl::StatusOr<v1::Table> hazards = window.Unpack(hazard_keys);
  const absl::StatusOr<v1::Table> latencies = window.Unpack(latency_keys);
  if (!classes.ok() || !hazards.ok() || !latencies.ok()) return;

  const std::lock_guard lock(mutex_);
  if (!window.late && ++term_seconds_ > kTermSeconds) Review();
  Observe(*classes);
  AddClasses(*classes);
  AddHazards(*hazards, window.source == nullptr ? v1::Source::default_instance() : *window.source);
  AddLatencies(*latencies);
}

void ProfileCounters::Review() {
  term_seconds_ = 1;
  series_choice_.Review();
  for (auto each = workloads_.begin(); each != workloads_.end();) {
    const bool is_absent = !IsShown(each->first);
    each = std::exchange(each->second.was_absent, is_absent) && is_absent ? workloads_.erase(each) : std::next(each);
  }
  causes_by_codes_.clear();
}

void ProfileCounters::Observe(const v1::Table& classes) {
  SeriesChoice::Costs costs;
  for (const std::string& name : classes.strings()) costs.emplace_back(name, 0);
  const Code* const workloads = ColumnOf(classes, KeyNamed("workload"));
  const MeasureColumns measures(classes);
  for (size_t row = 0; row < RowCount(classes); ++row) {
    if (workloads[row] >= 0) costs[workloads[row]].second += measures[row].cost();
  }
  std::erase_if(costs, [](const auto& each) { return each.second == 0; });
  size_t series = 0;
  for (const auto& [name, workload] : workloads_) series += IsShown(name) ? workload.sums.size() : 0;
  series_choice_.Observe(std::move(costs), series < kMaxSeries);
}

std::vector<ProfileCounters::Sums*> ProfileCounters::SumsOf(const v1::Table& table) {
  const Code* const codes = ColumnOf(table, KeyNamed("workload"));
  std::vector<Sums*> by_code(table.strings_size() - kFoldedCode);
  std::vector<Sums*> by_row;
  for (const Code code : std::span(codes, RowCount(table))) {
    Sums*& sums = by_code[code - kFoldedCode];
    if (sums == nullptr) {
      const bool is_member = code >= 0 && series_choice_.Has(table.strings(static_cast<int>(code)));
      sums = &workloads_[is_member ? table.strings(static_cast<int>(code)) : std::string(kFoldedText)].sums;
    }
    by_row.push_back(sums);
  }
  return by_row;
}

void ProfileCounters::AddClasses(const v1::Table& table) {
  const std::vector<Sums*> sums = SumsOf(table);
  const Code* const ops = ColumnOf(table, KeyNamed("op"));
  const MeasureColumns measures(table);
  for (size_t index = 0; index + 1 < AllFamilies().size(); ++index) {
    const Family& family = AllFamilies()[index];
    std::vector<const Code*> columns;
    for (const auto& [label, key] : family.labels) columns.push_back(ColumnOf(table, key));
    for (size_t row = 0; row < sums.size(); ++row) {
      const uint64_t value = measures[row].*family.measure;
      const bool applies =
          family.measure == &Measures::scaled_weight ? IsLoad(ops[row]) : IsMemory(static_cast<Op>(ops[row]));
      if (value == 0 || !applies || (columns.size() == 1 && columns[0][row] == 0)) continue;
      Series series{static_cast<uint16_t>(index)};
      for (size_t k = 0; k < columns.size(); ++k) series[k + 1] = columns[k][row];
      (*sums[row])[series] += static_cast<double>(value);
    }
  }
}

void ProfileCounters::AddHazards(const v1::Table& table, const v1::Source& source) {
  const KeyList keys = Keys(HazardReport::kKeys);
  std::vector<const Code*> columns;
  for (const Key* key : keys) columns.push_back(ColumnOf(table, key));
  const std::vector<Sums*> sums = SumsOf(table);
  const MeasureColumns measures(table);
  std::vector<Code> codes(keys.size());
  for (size_t row = 0; row < sums.size(); ++row) {
    for (size_t k = 0; k < keys.size(); ++k) codes[k] = columns[k][row];
    const auto [causes, is_new] = causes_by_codes_.try_emplace(codes);
    if (is_new) {
      v1::Row printed;
      for (size_t k = 0; k < keys.size(); ++k) printed.add_values(Printed(keys[k], codes[k]));
      HazardReport report(source);
      report.Add(printed);
      for (const auto& [cause, samples] : report.Ranked().front()->causes)
        causes->second.push_back(causes_.Intern(cause));
    }
    for (const uint16_t cause : causes->second) {
      (*sums[row])[{static_cast<uint16_t>(AllFamilies().size() - 1), cause}] +=
          static_cast<double>(measures[row].accesses);
    }
  }
}

void ProfileCounters::AddLatencies(const v1::Table& table) {
  const Code* const ops = ColumnOf(table, KeyNamed("op"));
  const Code* const levels = ColumnOf(table, KeyNamed("mem"));
  const Code* const buckets = ColumnOf(table, KeyNamed("latency"));
  const MeasureColumns measures(table);
  for (size_t row = 0; row < RowCount(table); ++row) {
    if (!IsLoad(ops[row]) || buckets[row] < 0) continue;
    Histogram& histogram = histograms_[levels[row]];
    histogram.loads[std::bit_width(LatencyBucketStart(buckets[row]))] += measures[row].accesses;
    histogram.cycles += static_cast<double>(measures[row].scaled_weight);
  }
}

prometheus::MetricFamily ProfileCounters::LatencyFamily() const {
  prometheus::MetricFamily family{
      "memd_load_latency_cycles", "Estimated loads by their latency.", prometheus::MetricType::Histogram, {}};
  for (const auto& [level, histogram] : histograms_) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = {{"level", Printed(KeyNamed("mem"), level)}};
    prometheus::ClientMetric::Histogram& out = metric.histogram;
    for (int bits = 0; bits < std::ssize(histogram.loads); ++bits) {
      out.sample_count += histogram.loads[bits];
      if (bits >= kFirstEdgeBits && bits <= kLastEdgeBits)
        out.bucket.push_back({out.sample_count, static_cast<double>(LowBits(bits))});
    }
    out.bucket.push_back({out.sample_count, std::numeric_limits<double>::infinity()});
    out.sample_sum = histogram.cycles;
  }
  return family;
}

std::vector<prometheus::MetricFamily> ProfileCounters::Families() const {
  std::vector<prometheus::MetricFamily> families;
  for (const Family& family : AllFamilies())
    families.push_back({family.name, family.help, prometheus::MetricType::Counter, {}});
  const std::lock_guard lock(mutex_);
  for (const auto& [name, workload] : workloads_) {
    if (!IsShown(name)) continue;
    for (const auto& [series, value] : workload.sums) {
      prometheus::ClientMetric& metric = families[series[0]].metric.emplace_back();
      metric.counter.value = value;
      metric.label = {{"workload", name}};
      for (const auto& [label, key] : AllFamilies()[series[0]].labels) {
        const Code code = series[metric.label.size()];
        metric.label.push_back({label, key == nullptr ? std::string(causes_[code]) : Printed(key, code)});
      }
    }
  }
  families.push_back(LatencyFamily());
  return families;
}

}  // namespace memd
