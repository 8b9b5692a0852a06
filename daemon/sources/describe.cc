#include "daemon/sources/describe.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "decoders/perf/sample_decoder.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

using perf::Vendor;
using perf_data::Metadata;

// Each window is stored with its source, in a head of limited size.
constexpr int kMaxListedEvents = 256;
constexpr size_t kMaxNameBytes = 256;
std::string Brief(absl::string_view text) { return Printable(text.substr(0, kMaxNameBytes)); }

std::string PmuOf(const Metadata& metadata, const perf::Event& event) {
  const auto name = metadata.pmu_names.find(event.attr.type);
  return name == metadata.pmu_names.end() ? "" : name->second;
}

std::string NameOfEvent(const Metadata& metadata, size_t index) {
  if (index < metadata.event_names.size()) return metadata.event_names[index];
  const perf::Event& event = metadata.events.events()[index];
  return absl::StrCat(PmuOf(metadata, event), "/type=", event.attr.type, ",config=0x", absl::Hex(event.attr.config),
                      "/");
}

absl::string_view KindOf(const Metadata& metadata, const perf::Event& event) {
  if (metadata.spe && event.attr.type == metadata.spe->pmu_type) return "spe";
  if (event.op == Op::kFault) return "faults";
  if (event.op == Op::kOther || (!event.op && !event.attr.Samples(perf::sample::kDataSrc))) return "none";
  // `perf record --call-graph dwarf` asks even cycles for a data source. Only on AMD, by way of IBS, do they have one.
  const Vendor vendor = metadata.events.processor().vendor;
  if (event.attr.type == perf::kHardwarePmu && vendor != Vendor::kAmd) return "none";
  switch (vendor) {
    case Vendor::kIntel:
      return "pebs";
    case Vendor::kAmd:
      return "ibs";
    case Vendor::kPower:
      return "power";
    default:
      return "unknown";
  }
}

void WarnAboutSpe(const Metadata& metadata, v1::Source& source) {
  std::vector<spe::Core> cores = {metadata.SpeFormat(metadata.rings_follow_threads ? kUnknown : 0).core};
  for (const auto& [cpu, core] : metadata.spe.value().cores) cores.push_back(core);
  for (const std::string& warning : SpeTableWarnings(cores)) source.add_warnings(warning);
  const auto other_clock = [](const perf::Event& event) { return event.attr.Has(perf::flag::kUseClockId); };
  if (std::ranges::any_of(metadata.events.events(), other_clock)) {
    source.add_warnings(
        "SPE cannot follow the clock chosen with `perf record -k`, so samples near a fork, exec or mmap may be "
        "misattributed");
  }
}

}  // namespace

std::string LatencyKind(absl::string_view kind, const perf::Processor& processor) {
  if (kind == "spe") return "dispatch to finish";
  if (kind == "pebs") return processor.HasSplitLatency() ? "cache access" : "load to use";
  if (kind == "ibs") return "L1 miss";
  if (kind == "power") return "threshold counter";
  return kind == "unknown" ? "unknown" : "";
}

std::vector<std::string> SpeTableWarnings(std::span<const spe::Core> cores) {
  std::vector<std::string> warnings;
  const auto has_no_table = [](const spe::Core& core) { return core.table == spe::SourceTable::kNone; };
  if (std::ranges::any_of(cores, has_no_table)) {
    warnings.emplace_back(
        "this core's data source codes are not known, so levels come from cache events alone; --spe-table assigns a "
        "table");
  }
  if (const auto core = std::ranges::find_if(cores, &spe::Core::assumed); core != cores.end() && !has_no_table(*core)) {
    warnings.push_back(absl::StrCat("this core's data source codes are assumed to be those of the ",
                                    spe::kSourceTableNames[static_cast<size_t>(core->table)], " table"));
  }
  return warnings;
}

v1::Source DescribeRecording(const Metadata& metadata) {
  v1::Source source;
  source.set_kind("none");
  source.set_host(Brief(metadata.host));
  source.set_simulated(absl::StartsWith(metadata.writer_version, perf_data::kSimulatedWriter));
  source.set_processor(Brief(metadata.cpu_description.empty() ? metadata.cpu_id : metadata.cpu_description));
  source.set_cpus_online(metadata.cpus_online);
  source.set_cpus(metadata.cpus.empty() && !metadata.rings_follow_threads
                      ? metadata.cpus_online
                      : static_cast<uint32_t>(metadata.cpus.size()));

  const std::deque<perf::Event>& events = metadata.events.events();
  for (size_t i = 0; i < events.size(); ++i) {
    const perf::Attr& attr = events[i].attr;
    if (attr.type == perf::kSoftwarePmu && attr.config == perf::software::kDummy) continue;
    if (source.events_size() < kMaxListedEvents) source.add_events(Brief(NameOfEvent(metadata, i)));
    const absl::string_view kind = KindOf(metadata, events[i]);
    const uint64_t period = attr.Has(perf::flag::kFrequency) ? 0 : attr.period;
    if (kind == "none") continue;
    if (kind == "pebs" && events[i].op == Op::kLoad) source.set_min_latency_cycles(attr.config1 & LowBits(16));
    if (kind == "spe") source.set_min_latency_cycles(attr.config2 & LowBits(12));
    source.set_period(source.kind() == "none" || source.period() == period ? period : 0);
    if (source.kind() == "none" || source.kind() == "faults") source.set_kind(std::string(kind));
  }
  source.set_latency_kind(LatencyKind(source.kind(), metadata.events.processor()));
  source.set_reports_hitm(metadata.spe ? metadata.SpeFormat(0).core.ReportsHitm()
                                       : metadata.events.processor().ReportsHitm());
  for (const std::string& node : metadata.topology.NodesWithoutCpus()) source.add_nodes_without_cpus(node);
  source.set_has_stacks(!metadata.spe && perf::HasStacks(metadata.events));
  FillAbilities(source);
  if (metadata.spe) WarnAboutSpe(metadata, source);
  if (metadata.has_other_trace) source.add_warnings("it holds a hardware trace other than Arm SPE, which is skipped");
  return source;
}

}  // namespace memd
