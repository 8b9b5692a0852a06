#include "profile/export/pprof.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "base/string_pool.h"
#include "base/times.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/rows.h"
#include "profile/schema/abilities.h"
#include "proto/pprof.pb.h"

namespace memd {
namespace {

using pprof::Profile;

// Labels are text, since Pyroscope drops those that are numbers.
constexpr std::pair<absl::string_view, absl::string_view> kLabelsAndKeys[] = {
    {"workload", "workload"}, {"op", "op"},   {"level", "mem"},          {"hops", "hops"},
    {"snoop", "snoop"},       {"tlb", "tlb"}, {"footprint", "footprint"}};
using Labels = std::array<int64_t, std::size(kLabelsAndKeys)>;

// By workload and dso; empty where they ran several builds.
using Binaries = absl::flat_hash_map<std::pair<std::string, std::string>, std::string>;

// A daemon keeps far more functions than instructions, but knows the binary only of the latter.
absl::StatusOr<Binaries> AskBinaries(const v1::QueryRequest& query, Backend& backend) {
  Binaries binaries;
  if (backend.HasAddresses()) return binaries;
  const auto take = [&](const TypedRow& row) {
    if (!IsKnown(row["binary"])) return;
    const auto [entry, added] = binaries.try_emplace({row["workload"], row["dso"]}, row["binary"]);
    if (!added) entry->second.clear();
  };
  RETURN_IF_ERROR(AskRows(backend, WithOnlyKeys(query, "workload,dso,binary"), take).status());
  return binaries;
}

class Builder {
 public:
  Builder() { strings_.Intern(""); }

  // `binary` is a value of that key, or else a file's name.
  void Add(const TypedRow& row, absl::string_view binary, absl::string_view function) {
    Labels labels;
    std::ranges::transform(kLabelsAndKeys, labels.begin(), [&](const auto& each) { return Text(row[each.second]); });
    samples_[{LocationOf(binary, function), labels}] += row.measures();
  }

  std::string Finish(const v1::Summary& summary) {
    const bool is_timed = summary.total().weight() > 0;
    Describe("samples", "count", *profile_.add_value_types());
    const bool is_cpu_time = IsCpuTime(summary);
    const auto [type, unit] = is_cpu_time ? std::pair("cpu", "nanoseconds") : std::pair("accesses", "count");
    Describe(type, unit, *profile_.add_value_types());
    if (!is_cpu_time) Describe("latency", "cycles", *profile_.add_value_types());
    profile_.set_default_value_type(Text(is_timed ? "latency" : type));
    Describe(type, unit, *profile_.mutable_period_type());
    profile_.set_period(
        std::max<int64_t>(static_cast<int64_t>(Ratio(summary.total().accesses(), summary.total().samples())), 1));
    profile_.set_start_ns(absl::ToUnixNanos(FromProto(summary.start())));
    profile_.set_duration_ns(absl::ToInt64Nanoseconds(FromProto(summary.covered())));
    if (summary.source().simulated()) profile_.add_comments(Text("SIMULATED DATA"));
    for (const std::string& warning : summary.source().warnings()) profile_.add_comments(Text(warning));
    for (const auto& [place, measures] : samples_) WriteSample(place.first, place.second, measures, summary);
    for (const absl::string_view text : strings_.strings()) profile_.add_strings(text.data(), text.size());

    std::string bytes;
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::GzipOutputStream::Options options;
    options.compression_level = 1;
    google::protobuf::io::GzipOutputStream gzip(&sink, options);
    profile_.SerializeToZeroCopyStream(&gzip);
    gzip.Close();
    return bytes;
  }

 private:
  int64_t Text(absl::string_view text) { return strings_.Intern(text); }

  void Describe(absl::string_view type, absl::string_view unit, Profile::ValueType& out) {
    out.set_type(Text(type));
    out.set_unit(Text(unit));
  }

  uint64_t MappingOf(absl::string_view binary) {
    const auto [entry, added] = mappings_.try_emplace(Text(binary), mappings_.size() + 1);
    if (!added) return entry->second;
    Profile::Mapping& mapping = *profile_.add_mappings();
    mapping.set_id(entry->second);
    mapping.set_has_functions(true);
    const size_t at = binary.rfind('@');
    mapping.set_file(Text(binary.substr(0, at)));
    if (at != absl::string_view::npos && std::ranges::all_of(binary.substr(at + 1), absl::ascii_isxdigit))
      mapping.set_build_id(Text(binary.substr(at + 1)));
    return mapping.id();
  }

  uint64_t LocationOf(absl::string_view binary, absl::string_view name) {
    const auto [entry, added] = locations_.try_emplace({MappingOf(binary), Text(name)}, locations_.size() + 1);
    if (!added) return entry->second;
    Profile::Function& function = *profile_.add_functions();
    function.set_id(entry->second);
    function.set_name(entry->first.second);
    Profile::Location& location = *profile_.add_locations();
    location.set_id(entry->second);
    location.set_mapping_id(entry->first.first);
    location.add_lines()->set_function_id(function.id());
    return location.id();
  }

  void WriteSample(uint64_t location, const Labels& labels, const Measures& measures, const v1::Summary& summary) {
    Profile::Sample& sample = *profile_.add_samples();
    sample.add_location_ids(location);
    for (const uint64_t value : {measures.samples, measures.accesses, measures.scaled_weight})
      sample.add_values(static_cast<int64_t>(std::min(value, LowBits(63))));
    sample.mutable_values()->Truncate(profile_.value_types_size());
    for (size_t i = 0; i < labels.size(); ++i) {
      if (!CanTell(summary.source().abilities(), KeyNamed(kLabelsAndKeys[i].second))) continue;
      Profile::Label& label = *sample.add_labels();
      label.set_key(Text(kLabelsAndKeys[i].first));
      label.set_text(labels[i]);
    }
  }

  Profile profile_;
  StringPool strings_;
  absl::flat_hash_map<int64_t, uint64_t> mappings_;
  absl::flat_hash_map<std::pair<uint64_t, int64_t>, uint64_t> locations_;
  absl::btree_map<std::pair<uint64_t, Labels>, Measures> samples_;
};

}  // namespace

absl::StatusOr<Pprof> MakePprof(const v1::QueryRequest& query, Backend& backend) {
  ASSIGN_OR_RETURN(Binaries binaries, AskBinaries(query, backend));
  Builder builder;
  uint64_t rows = 0;
  const auto take = [&](const TypedRow& row) {
    if (query.limit() != 0 && ++rows > query.limit()) return builder.Add(row, kFoldedText, kFoldedText);
    const std::string& binary = row["binary"].empty() ? binaries[{row["workload"], row["dso"]}] : row["binary"];
    builder.Add(row, IsKnown(binary) ? binary : row["dso"], row["symbol"]);
  };
  const v1::QueryRequest functions = WithOnlyKeys(query, "workload,dso,symbol,op,mem,hops,snoop,tlb");
  ASSIGN_OR_RETURN(const v1::Summary summary,
                   AskRowsBySource(backend, WithKeys(functions, backend.HasAddresses() ? "binary" : ""),
                                   WithKeys(functions, "footprint"), take));
  return Pprof{builder.Finish(summary), summary};
}

}  // namespace memd
