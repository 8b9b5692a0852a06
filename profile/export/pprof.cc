#include "profile/export/pprof.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "profile/analysis/rows.h"
#include "profile/export/pprof_builder.h"
#include "profile/schema/abilities.h"
#include "profile/schema/stack_text.h"

namespace memd {
namespace {

// A label's key has the same name, but for this one.
absl::string_view KeyOfLabel(absl::string_view label) { return label == "level" ? "mem" : label; }

absl::Status CheckNames(const PprofOptions& options) {
  const std::vector<std::string> known = PprofOptions().labels;
  for (const std::vector<std::string>* names : {&options.labels, &options.frames}) {
    for (const std::string& name : *names) {
      if (std::ranges::count(known, name) > 0) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("a profile has no label '", Printable(name), "'; use ", absl::StrJoin(known, ", ")));
    }
  }
  return absl::OkStatus();
}

// The sampled instruction of a row, as far as the row's keys tell.
PprofBuilder::Frame InnermostFrame(const TypedRow& row) {
  PprofBuilder::Frame frame{.function = row["symbol"], .binary = row[IsKnown(row["binary"]) ? "binary" : "dso"]};
  // As in "libc.so.6+0x1234" and "cases.cc:12".
  const absl::string_view code = row["code"], source = row["srcline"];
  if (const size_t plus = code.rfind("+0x"); plus != absl::string_view::npos && IsKnown(row["binary"])) {
    if (!absl::SimpleHexAtoi(code.substr(plus + 1), &frame.file_offset)) frame.file_offset = 0;
  }
  if (const size_t colon = source.rfind(':');
      colon != absl::string_view::npos && absl::SimpleAtoi(source.substr(colon + 1), &frame.line)) {
    frame.source_file = source.substr(0, colon);
  }
  return frame;
}

// Turns rows into samples.
class RowWriter {
 public:
  RowWriter(const PprofOptions& options, const v1::Abilities& abilities, uint32_t limit)
      : labels_(options.labels), frames_(options.frames), limit_(limit) {
    const auto is_untold = [&](const std::string& name) { return !CanTell(abilities, KeyNamed(KeyOfLabel(name))); };
    std::erase_if(labels_, is_untold);
    std::erase_if(frames_, is_untold);
  }

  // Those that a row of one function needs, separated by commas.
  std::string Keys() const {
    KeySet keys(memd::Keys("dso,symbol"));
    for (const std::vector<std::string>* names : {&labels_, &frames_}) {
      for (const std::string& name : *names) keys.Add(KeyNamed(KeyOfLabel(name)));
    }
    return JoinNames(keys.List(), ",");
  }

  // Returns false, having added the row as "other", if it is beyond the limit.
  bool TakeWithinLimit(const TypedRow& row) {
    if (limit_ == 0 || ++rows_ <= limit_) return true;
    Add(row, {builder_.LocationOf({kFoldedText})}, row.measures());
    return false;
  }

  void AddWithStack(const TypedRow& row) {
    PprofBuilder::Frame innermost = InnermostFrame(row);
    std::vector<absl::string_view> callers;
    if (IsKnown(row["stack"])) {
      callers = FramesOf(row["stack"]);
      if (!IsKnown(innermost.function)) innermost.function = callers.back();
      callers.pop_back();
    }
    std::vector<uint64_t> locations = {builder_.LocationOf(innermost)};
    for (auto caller = callers.rbegin(); caller != callers.rend(); ++caller)
      locations.push_back(builder_.LocationOf({*caller}));
    Add(row, std::move(locations), row.measures());
  }

  void Add(const TypedRow& row, std::vector<uint64_t> locations, const Measures& measures) {
    for (auto name = frames_.rbegin(); name != frames_.rend(); ++name)
      locations.push_back(builder_.LocationOf({absl::StrCat(*name, ":", row[KeyOfLabel(*name)])}));
    std::vector<PprofBuilder::Label> labels;
    for (const std::string& name : labels_) labels.emplace_back(name, row[KeyOfLabel(name)]);
    builder_.Add(std::move(locations), labels, measures);
  }

  PprofBuilder& builder() { return builder_; }

 private:
  std::vector<std::string> labels_;
  std::vector<std::string> frames_;
  const uint32_t limit_;
  uint64_t rows_ = 0;
  PprofBuilder builder_;
};

// The part of each of `whole`'s sums that `part` has of `among`.
Measures Apportion(const Measures& whole, const Measures& part, const Measures& among) {
  Measures share;
  for (const auto sum : {&CoreSums::samples, &CoreSums::accesses, &CoreSums::scaled_weight})
    share.*sum = static_cast<uint64_t>(absl::uint128(whole.*sum) * (part.*sum) / std::max<uint64_t>(among.*sum, 1));
  return share;
}

// A daemon keeps far more functions than instructions. So each function gets its cost from the exacter answer, and the
// other only divides that among its instructions.
absl::Status AddByFunction(const v1::QueryRequest& functions, absl::string_view code_keys, Backend& backend,
                           RowWriter& writer) {
  using Instructions = std::vector<std::pair<uint64_t, Measures>>;  // With their locations.
  const auto function_of = [&](const TypedRow& row) {
    const auto& values = row.row().values();
    return absl::StrJoin(values.begin(), values.begin() + functions.keys_size(), "\n");
  };
  absl::flat_hash_map<std::string, Instructions> by_function;
  const auto note = [&](const TypedRow& row) {
    by_function[function_of(row)].emplace_back(writer.builder().LocationOf(InnermostFrame(row)), row.measures());
  };
  RETURN_IF_ERROR(AskRows(backend, WithKeys(functions, code_keys), note).status());
  const auto add = [&](const TypedRow& row) {
    if (!writer.TakeWithinLimit(row)) return;
    Instructions& instructions = by_function[function_of(row)];
    if (instructions.empty()) return writer.AddWithStack(row);
    Measures among;
    for (const auto& [location, measures] : instructions) among += measures;
    // The costliest comes last, and takes what rounding has left.
    Measures rest = row.measures();
    for (size_t i = instructions.size(); i-- > 0;) {
      const Measures share = i == 0 ? rest : Apportion(row.measures(), instructions[i].second, among);
      writer.Add(row, {instructions[i].first}, share);
      rest = rest.Less(share);
    }
  };
  return AskRows(backend, functions, add).status();
}

}  // namespace

absl::StatusOr<Pprof> MakePprof(const v1::QueryRequest& query, Backend& backend, const PprofOptions& options) {
  RETURN_IF_ERROR(CheckNames(options));
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRows(backend, WithOnlyKeys(query, ""), [](const TypedRow&) {}));
  const v1::Abilities& abilities = summary.source().abilities();
  RowWriter writer(options, abilities, query.limit());
  const v1::QueryRequest functions = WithOnlyKeys(OverTimeOf(summary, query), writer.Keys());
  const std::string code_keys = options.has_source_lines ? "binary,code,srcline" : "binary,code";
  if (abilities.stacks() || backend.HasAddresses()) {
    const auto add = [&](const TypedRow& row) {
      if (writer.TakeWithinLimit(row)) writer.AddWithStack(row);
    };
    const std::string keys = absl::StrCat(code_keys, abilities.stacks() ? ",stack" : "");
    RETURN_IF_ERROR(AskRows(backend, WithKeys(functions, keys), add).status());
  } else {
    RETURN_IF_ERROR(AddByFunction(functions, code_keys, backend, writer));
  }
  return Pprof{std::move(writer.builder()).Finish(summary), summary};
}

}  // namespace memd
