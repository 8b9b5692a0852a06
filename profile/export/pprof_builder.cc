#include "profile/export/pprof_builder.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/bits.h"
#include "base/times.h"
#include "profile/analysis/cpu_time.h"

namespace memd {

using pprof::Profile;

namespace {

// pprof's numbers are signed.
int64_t Signed(uint64_t value) { return static_cast<int64_t>(std::min(value, LowBits(63))); }

}  // namespace

void PprofBuilder::Describe(absl::string_view type, absl::string_view unit, Profile::ValueType& out) {
  out.set_type(Text(type));
  out.set_unit(Text(unit));
}

// A profile must reveal no real address. So each binary is mapped whole at a made-up one of its own.
uint64_t PprofBuilder::MappingOf(absl::string_view binary) {
  if (binary.empty()) return 0;
  const auto [entry, added] = mappings_.try_emplace(Text(binary), mappings_.size() + 1);
  if (!added) return entry->second;
  Profile::Mapping& mapping = *profile_.add_mappings();
  mapping.set_id(entry->second);
  mapping.set_start(location::kObject.Put(mapping.id()));
  mapping.set_limit(mapping.start() + location::kOffset.mask());
  mapping.set_has_functions(true);
  const size_t at = binary.rfind('@');
  mapping.set_file(Text(binary.substr(0, at)));
  if (at != absl::string_view::npos && std::ranges::all_of(binary.substr(at + 1), absl::ascii_isxdigit))
    mapping.set_build_id(Text(binary.substr(at + 1)));
  return mapping.id();
}

uint64_t PprofBuilder::FunctionOf(const Frame& frame) {
  const auto [entry, added] =
      functions_.try_emplace({Text(frame.function), Text(frame.source_file)}, functions_.size() + 1);
  if (!added) return entry->second;
  Profile::Function& function = *profile_.add_functions();
  function.set_id(entry->second);
  function.set_name(entry->first.first);
  function.set_source_file(entry->first.second);
  return function.id();
}

uint64_t PprofBuilder::LocationOf(const Frame& frame) {
  const uint64_t mapping = MappingOf(frame.binary);
  const uint64_t function = FunctionOf(frame);
  const auto [entry, added] = locations_.try_emplace({mapping, function, frame.file_offset}, locations_.size() + 1);
  if (!added) return entry->second;
  Profile::Location& place = *profile_.add_locations();
  place.set_id(entry->second);
  place.set_mapping_id(mapping);
  if (frame.file_offset != 0) place.set_address(location::kObject.Put(mapping) + frame.file_offset);
  Profile::Line& line = *place.add_lines();
  line.set_function_id(function);
  line.set_line(frame.line);
  return place.id();
}

void PprofBuilder::Add(std::vector<uint64_t> locations, std::span<const Label> labels, const Measures& measures) {
  std::vector<int64_t> texts;
  for (const auto& [name, text] : labels) texts.insert(texts.end(), {Text(name), Text(text)});
  samples_[{std::move(locations), std::move(texts)}].Add(measures);
}

std::string PprofBuilder::Finish(const v1::Summary& summary) && {
  const bool is_timed = summary.total().weight() > 0;
  Describe("samples", "count", *profile_.add_value_types());
  const bool is_cpu_time = IsCpuTime(summary);
  const auto [type, unit] = is_cpu_time ? std::pair("cpu", "nanoseconds") : std::pair("accesses", "count");
  Describe(type, unit, *profile_.add_value_types());
  if (!is_cpu_time) Describe("latency", "cycles", *profile_.add_value_types());
  profile_.set_default_value_type(Text(is_timed ? "latency" : type));
  Describe(type, unit, *profile_.mutable_period_type());
  const uint64_t period = summary.total().accesses() / std::max<uint64_t>(summary.total().samples(), 1);
  profile_.set_period(std::max<int64_t>(Signed(period), 1));
  profile_.set_start_ns(absl::ToUnixNanos(FromProto(summary.start())));
  profile_.set_duration_ns(absl::ToInt64Nanoseconds(FromProto(summary.covered())));
  if (summary.source().simulated()) profile_.add_comments(Text("SIMULATED DATA"));
  for (const std::string& warning : summary.source().warnings()) profile_.add_comments(Text(warning));

  for (const auto& [identity, sums] : samples_) {
    const auto& [locations, texts] = identity;
    Profile::Sample& sample = *profile_.add_samples();
    sample.mutable_location_ids()->Add(locations.begin(), locations.end());
    for (const uint64_t value : {sums.samples, sums.accesses, sums.scaled_weight}) sample.add_values(Signed(value));
    sample.mutable_values()->Truncate(profile_.value_types_size());
    // Labels are text, since Pyroscope drops those that are numbers.
    for (size_t i = 0; i < texts.size(); i += 2) {
      Profile::Label& label = *sample.add_labels();
      label.set_key(texts[i]);
      label.set_text(texts[i + 1]);
    }
  }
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

}  // namespace memd
