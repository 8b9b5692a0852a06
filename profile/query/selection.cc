#include "profile/query/selection.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/demangle.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "profile/table/table.h"

namespace memd {
namespace {

constexpr int kMaxFilters = 1000;

bool AllowsCode(const Key& key, const std::vector<Code>& allowed, Code code) {
  return std::ranges::any_of(allowed, [&](Code wanted) {
    return key.kind == Key::Kind::kEvents && code > 0 && wanted > 0 ? (code & wanted) != 0 : code == wanted;
  });
}

// A symbol may be given mangled, demangled, or without its parameters.
bool AllowsName(const Key& key, const std::vector<std::string>& allowed, const std::string& name) {
  const auto has = [&](const std::string& text) { return std::ranges::count(allowed, text) > 0; };
  return has(name) ||
         (key.kind == Key::Kind::kSymbol && (has(Demangle(name)) || has(Demangle(name, /*with_parameters=*/false))));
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
    allowed.names.push_back(Printable(filter.value()));
    return absl::OkStatus();
  }
  const absl::StatusOr<Code> code = key->Parse(absl::StripAsciiWhitespace(filter.value()));
  if (code.ok()) allowed.codes.push_back(*code);
  return code.status();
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
      if (!key.is_name()) return AllowsCode(key, allowed_[k].codes, code);
      std::optional<bool>& known = by_name[code - kFoldedCode];
      if (!known) {
        known = AllowsName(key, allowed_[k].names, std::string(table.NameOf(code)));
      }
      return *known;
    };
    const Code* codes = table.ColumnOf(&key);
    for (size_t row = 0; row < verdicts.size(); ++row) {
      if (allows(codes[row])) continue;
      verdicts[row] = std::max(verdicts[row], codes[row] == kFoldedCode ? Verdict::kMaybe : Verdict::kNoMatch);
    }
  }
  return verdicts;
}

}  // namespace memd
