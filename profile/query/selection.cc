#include "profile/query/selection.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "decoders/access.h"
#include "profile/table/table.h"

namespace memd {
namespace {

constexpr int kMaxFilters = 1000;
// For the names whose verdicts one key remembers: about 30,000 symbols. Each also takes about kEntryBytes in the map.
constexpr size_t kMaxTestedBytes = size_t{4} << 20, kEntryBytes = 64;

// Every bucket that a range of latencies touches. Without `to`, the range has no end.
absl::StatusOr<std::vector<Code>> BucketsOf(const Key& key, absl::string_view from, absl::string_view to) {
  const Code first = key.Parse(from).value_or(kUnknownCode);
  const Code last = to.empty() ? key.MaxCode() : key.Parse(to).value_or(kUnknownCode);
  if (first < 0 || last < first || absl::StrContains(to, '-')) {
    return absl::InvalidArgumentError(
        absl::StrCat(key.name, " takes a number of cycles or a range such as 100-500, not '", from, "-", to, "'"));
  }
  std::vector<Code> codes(last - first + 1);
  std::iota(codes.begin(), codes.end(), first);
  return codes;
}

// The codes that a filter on a key other than a name stands for.
absl::StatusOr<std::vector<Code>> CodesOf(const Key& key, const v1::Filter& filter) {
  const absl::string_view text = absl::StripAsciiWhitespace(OperandOf(filter));
  std::vector<Code> codes;
  if (!filter.has_value()) {
    const std::string pattern = absl::AsciiStrToLower(text);
    for (const absl::string_view value : key.values) {
      // Writes that watchpoints caught do not add up with samples, so they have to be asked for by name.
      if (value.empty() || value == kUnknownText || value == "watch") continue;
      if (MatchesPattern(pattern, absl::AsciiStrToLower(value))) codes.push_back(key.Parse(value).value());
    }
  }
  if (!codes.empty()) return codes;
  if (const size_t dash = text.find('-'); key.kind == Key::Kind::kLatencyRange && dash != absl::string_view::npos)
    return BucketsOf(key, text.substr(0, dash), text.substr(dash + 1));
  ASSIGN_OR_RETURN(const Code code, key.Parse(text));
  return std::vector{code};
}

absl::StatusOr<const Key*> FindCountedKey(absl::string_view name) {
  absl::StatusOr<const Key*> key = FindKey(name);
  if (!key.ok() || (*key)->is_counted()) return key;
  if ((*key)->kind == Key::Kind::kHost)
    return absl::FailedPreconditionError("memctl adds the key host; here it is the same for all rows, in `source`");
  return absl::FailedPreconditionError(absl::StrCat((*key)->name,
                                                    " comes from debug information, which memctl reads; ask for ",
                                                    JoinNames(InputsOf(*key), ","), " and look it up"));
}

}  // namespace

absl::StatusOr<Selection> Selection::Parse(const google::protobuf::RepeatedPtrField<std::string>& keys,
                                           const google::protobuf::RepeatedPtrField<v1::Filter>& filters) {
  Selection selection;
  for (const std::string& name : keys) {
    ASSIGN_OR_RETURN(const Key* const key, FindCountedKey(name));
    if (!Contains(selection.keys_, key)) selection.keys_.push_back(key);
  }
  if (filters.size() > kMaxFilters) {
    return absl::InvalidArgumentError(absl::StrCat("a query takes at most ", kMaxFilters, " filters"));
  }
  for (const v1::Filter& filter : filters) {
    RETURN_IF_ERROR(selection.AddFilter(filter));
  }
  return selection;
}

absl::Status Selection::AddFilter(const v1::Filter& filter) {
  ASSIGN_OR_RETURN(const Key* const key, FindCountedKey(filter.key()));
  if (!Contains(filtered_keys_, key)) {
    filtered_keys_.push_back(key);
    allowed_.emplace_back();
  }
  Allowed& allowed = allowed_[std::ranges::find(filtered_keys_, key) - filtered_keys_.begin()];
  if (key->is_name()) {
    allowed.names.Add(filter);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::vector<Code> codes, CodesOf(*key, filter));
  std::ranges::copy(codes, std::back_inserter(filter.has_exclude() ? allowed.excluded_codes : allowed.wanted_codes));
  return absl::OkStatus();
}

bool Selection::Allowed::Has(const Key& key, Code code) const {
  const auto matches = [&](Code listed) {
    return key.kind == Key::Kind::kEvents && code > 0 && listed > 0 ? (code & listed) != 0 : code == listed;
  };
  if (std::ranges::any_of(excluded_codes, matches)) return false;
  if (!wanted_codes.empty()) return std::ranges::any_of(wanted_codes, matches);
  // Leaving out one operation does not bring in those that are not counted by default.
  return key.name != "op" || IsMemory(static_cast<Op>(code));
}

bool Selection::Allowed::HasName(const Key& key, absl::string_view name) const {
  if (const auto found = tested_names.find(name); found != tested_names.end()) return found->second;
  const bool is_allowed = names.Allows(key, std::string(name));
  if (tested_bytes < kMaxTestedBytes) {
    tested_names.emplace(name, is_allowed);
    tested_bytes += name.size() + kEntryBytes;
  }
  return is_allowed;
}

KeyList Selection::KeysWith(const Key* also) const {
  KeyList all = keys_;
  for (const KeyList& more : {filtered_keys_, KeyList{also}}) {
    std::ranges::copy_if(more, std::back_inserter(all), [&](const Key* key) { return !Contains(all, key); });
  }
  return all;
}

std::vector<Selection::Verdict> Selection::Judge(const Table& table) const {
  std::vector<Verdict> verdicts(table.size(), Verdict::kMatch);
  for (size_t k = 0; k < filtered_keys_.size(); ++k) {
    const Key& key = *filtered_keys_[k];
    std::vector<std::optional<bool>> by_name(table.strings.size() - kFoldedCode);
    const auto allows = [&](Code code) {
      if (!key.is_name()) return allowed_[k].Has(key, code);
      std::optional<bool>& known = by_name[code - kFoldedCode];
      if (!known) known = allowed_[k].HasName(key, table.NameOf(code));
      return *known;
    };
    const Code* codes = table.ColumnOf(&key);
    for (size_t row = 0; row < verdicts.size(); ++row) {
      if (verdicts[row] == Verdict::kNoMatch || allows(codes[row])) continue;
      verdicts[row] = std::max(verdicts[row], codes[row] == kFoldedCode ? Verdict::kMaybe : Verdict::kNoMatch);
    }
  }
  return verdicts;
}

}  // namespace memd
