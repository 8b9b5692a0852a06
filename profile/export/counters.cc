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
constexpr double kSecondsPerNs = 1e-9;
// The histogram's edges are 7, 15, and so on up to 8,191 cycles.
constexpr int kFirstEdgeBits = 3, kLastEdgeBits = 13;

struct Family {
  // The samples that it counts.
  enum Of : uint8_t { kAccesses, kLoads, kAnySource, kCpuTime };

  const char* name;
  const char* help;
  // Beside `workload`. A family with one leaves out the samples for which it is unknown.
  std::vector<std::pair<const char*, const Key*>> labels;
  Of of = kAccesses;
  uint64_t Measures::* measure = &Measures::accesses;

  bool Counts(Op op, bool is_cpu_time) const {
    if (of == kCpuTime) return is_cpu_time && op != Op::kWatch;
    return (of == kAnySource || !is_cpu_time) && (of == kLoads ? op == Op::kLoad : IsMemory(op));
  }
};

const std::vector<Family>& AllFamilies() {
  static const auto& families = *new std::vector<Family>{
      {"memd_accesses_total",
       "Estimated memory accesses or page faults.",
       {{"op", KeyNamed("op")}, {"level", KeyNamed("mem")}, {"hops", KeyNamed("hops")}}},
      {"memd_latency_cycles_total",
       "Estimated cycles that loads took.",
       {{"level", KeyNamed("mem")}, {"hops", KeyNamed("hops")}},
       Family::kLoads,
       &Measures::scaled_weight},
      {"memd_snoops_total", "Estimated accesses by what other caches answered.", {{"result", KeyNamed("snoop")}}},
      {"memd_tlb_accesses_total", "Estimated accesses by the data TLB's result.", {{"result", KeyNamed("tlb")}}},
      {"memd_workload_samples_total", "The samples behind the estimates.", {}, Family::kAnySource, &Measures::samples},
      {"memd_workload_cpu_seconds_total",
       "CPU time by the instruction that threads waited for, where the source is the timer.",
       {{"op", KeyNamed("op")}, {"footprint", KeyNamed("footprint")}},
       Family::kCpuTime},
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
  static const auto& class_keys = *new KeyList(Keys("workload,op,mem,hops,snoop,tlb,footprint"));
  static const auto& hazard_keys = *new KeyList(Keys("workload," + std::string(HazardReport::kKeys)));
  static const auto& latency_keys = *new KeyList(Keys("op,mem,latency"));
  const absl::StatusOr<Table> classes = window.Unpack(class_keys);
  const absl::StatusOr<Table> hazards = window.Unpack(hazard_keys);
  const absl::StatusOr<Table> latencies = window.Unpack(latency_keys);
  if (!classes.ok() || !hazards.ok() || !latencies.ok()) return;

  const MutexLock lock(mutex_);
  if (!window.late && ++term_seconds_ > kTermSeconds) Review();
  Observe(*classes);
  const v1::Abilities& abilities = window.SourceOrEmpty().abilities();
  AddClasses(*classes, abilities.cost() == v1::Abilities::COST_CPU_TIME);
  if (abilities.cost() != v1::Abilities::COST_CPU_TIME) AddHazards(*hazards, abilities);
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

void ProfileCounters::Observe(const Table& classes) {
  SeriesChoice::Costs costs;
  for (const std::string& name : classes.strings) costs.emplace_back(name, 0);
  const Code* const ops = classes.ColumnOf(KeyNamed("op"));
  const Code* const workloads = classes.ColumnOf(KeyNamed("workload"));
  const std::vector<Measures>& measures = classes.measures;
  for (size_t row = 0; row < classes.size(); ++row) {
    if (workloads[row] >= 0 && static_cast<Op>(ops[row]) != Op::kWatch)
      costs[workloads[row]].second += measures[row].scaled_weight + measures[row].accesses;
  }
  std::erase_if(costs, [](const auto& each) { return each.second == 0; });
  size_t series = 0;
  for (const auto& [name, workload] : workloads_) series += IsShown(name) ? workload.sums.size() : 0;
  series_choice_.Observe(std::move(costs), series < kMaxSeries);
}

std::vector<ProfileCounters::Sums*> ProfileCounters::SumsOf(const Table& table) {
  const Code* const codes = table.ColumnOf(KeyNamed("workload"));
  std::vector<Sums*> by_code(table.strings.size() - kFoldedCode);
  std::vector<Sums*> by_row;
  for (const Code code : std::span(codes, table.size())) {
    Sums*& sums = by_code[code - kFoldedCode];
    if (sums == nullptr) {
      const bool is_member = code >= 0 && series_choice_.Has(table.strings[code]);
      sums = &workloads_[is_member ? table.strings[code] : std::string(kFoldedText)].sums;
    }
    by_row.push_back(sums);
  }
  return by_row;
}

void ProfileCounters::AddClasses(const Table& table, bool is_cpu_time) {
  const std::vector<Sums*> sums = SumsOf(table);
  const Code* const ops = table.ColumnOf(KeyNamed("op"));
  const std::vector<Measures>& measures = table.measures;
  for (size_t index = 0; index + 1 < AllFamilies().size(); ++index) {
    const Family& family = AllFamilies()[index];
    std::vector<const Code*> columns;
    for (const auto& [label, key] : family.labels) columns.push_back(table.ColumnOf(key));
    for (size_t row = 0; row < sums.size(); ++row) {
      const uint64_t value = measures[row].*family.measure;
      const bool applies = family.Counts(static_cast<Op>(ops[row]), is_cpu_time);
      if (value == 0 || !applies || (columns.size() == 1 && columns[0][row] == 0)) continue;
      Series series{static_cast<uint16_t>(index)};
      for (size_t k = 0; k < columns.size(); ++k) series[k + 1] = columns[k][row];
      (*sums[row])[series] += static_cast<double>(value) * (family.of == Family::kCpuTime ? kSecondsPerNs : 1);
    }
  }
}

void ProfileCounters::AddHazards(const Table& table, const v1::Abilities& abilities) {
  const KeyList keys = Keys(HazardReport::kKeys);
  std::vector<const Code*> columns;
  for (const Key* key : keys) columns.push_back(table.ColumnOf(key));
  const std::vector<Sums*> sums = SumsOf(table);
  const std::vector<Measures>& measures = table.measures;
  std::vector<Code> codes(keys.size());
  for (size_t row = 0; row < sums.size(); ++row) {
    for (size_t k = 0; k < keys.size(); ++k) codes[k] = columns[k][row];
    const auto [causes, is_new] = causes_by_codes_.try_emplace(codes);
    if (is_new) {
      uint64_t access = 0;
      uint64_t hazard = 0;
      for (size_t k = 0; k < keys.size(); ++k) {
        const uint64_t code = codes[k] >= 0 ? codes[k] : (keys[k]->kind == Key::Kind::kEvents ? event::kUnreported : 0);
        (keys[k]->column == Column::kAccess ? access : hazard) |= keys[k]->field.Put(code);
      }
      ForEachCause(Access::Unpack(access), Hazard::Unpack(hazard), abilities.stages(),
                   [&, &ids = causes->second](const std::string& cause, bool applies)
                       ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                         if (applies) ids.push_back(causes_.Intern(cause));
                       });
    }
    for (const uint16_t cause : causes->second) {
      (*sums[row])[{static_cast<uint16_t>(AllFamilies().size() - 1), cause}] +=
          static_cast<double>(measures[row].accesses);
    }
  }
}

void ProfileCounters::AddLatencies(const Table& table) {
  const Code* const ops = table.ColumnOf(KeyNamed("op"));
  const Code* const levels = table.ColumnOf(KeyNamed("mem"));
  const Code* const buckets = table.ColumnOf(KeyNamed("latency"));
  const std::vector<Measures>& measures = table.measures;
  for (size_t row = 0; row < table.size(); ++row) {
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
  const MutexLock lock(mutex_);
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
