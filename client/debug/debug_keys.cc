#include "client/debug/debug_keys.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/list_text.h"
#include "base/printable.h"

namespace memd {
namespace {

// `binary` says whether the sample had lost its detail.
std::string KeyText(const std::string& value, absl::string_view binary) {
  if (!value.empty()) return Printable(value);
  return std::string(binary == kFoldedText ? kFoldedText : kUnknownText);
}

// For any other sample of a timer, `code` may be an instruction that had not run yet.
bool IsAccess(Op op) { return op != Op::kOther && op != Op::kBranch && op != Op::kUnknown; }

// Of a location such as "app+0x1f40".
std::optional<uint64_t> OffsetOf(absl::string_view location) {
  const size_t plus = location.rfind('+');
  uint64_t offset = 0;
  if (plus == absl::string_view::npos || !absl::SimpleHexAtoi(location.substr(plus + 1), &offset)) return std::nullopt;
  return offset;
}

// Takes the values of the inputs of `type` or `field`.
SampledAccess AccessFrom(std::span<const absl::string_view> inputs) {
  const auto op = static_cast<Op>(KeyNamed("op")->Parse(inputs[4]).value_or(static_cast<Code>(Op::kUnknown)));
  return {inputs[0], inputs[1], inputs[2], inputs[3], op};
}

}  // namespace

DebugInfo& DebugKeys::InfoOf(absl::string_view binary) { return Open(binary, /*is_code=*/true); }

DebugInfo& DebugKeys::Open(absl::string_view binary, bool is_code) {
  if (const auto known = binaries_.find(binary); known != binaries_.end()) return known->second;
  DebugInfo& info = binaries_.try_emplace(std::string(binary), std::string(binary), symfs_).first->second;
  // Data may lie in a file that is no program.
  if (!info.has_dwarf() && (is_code || info.is_program()))
    lacking_.push_back(Printable(info.path().substr(info.path().rfind('/') + 1)));
  return info;
}

std::optional<DebugKeys::Place> DebugKeys::PlaceOf(absl::string_view location, absl::string_view binary, bool is_code) {
  const std::optional<uint64_t> offset = OffsetOf(location);
  if (!offset || binary.empty() || binary == kUnknownText || binary == kFoldedText) return std::nullopt;
  DebugInfo& info = Open(binary, is_code);
  return info.has_dwarf() ? std::optional(Place{&info, *offset}) : std::nullopt;
}

std::string DebugKeys::CodeText(absl::string_view code, absl::string_view binary,
                                std::string (DebugInfo::*look_up)(uint64_t)) {
  const std::optional<Place> place = PlaceOf(code, binary, /*is_code=*/true);
  return KeyText(place ? (place->info->*look_up)(place->offset) : "", binary);
}

std::string DebugKeys::SourceLineOf(absl::string_view code, absl::string_view binary) {
  return CodeText(code, binary, &DebugInfo::OwnSourceLine);
}

LocatedData DebugKeys::Locate(const SampledAccess& sample) {
  if (const std::optional<Place> data = PlaceOf(sample.data, sample.binary_daddr, /*is_code=*/false)) {
    const DataAccess global = data->info->GlobalAt(data->offset);
    if (global.global) return {global, data->info, sample.binary_daddr};
  }
  const std::optional<Place> code =
      IsAccess(sample.op) ? PlaceOf(sample.code, sample.binary, /*is_code=*/true) : std::nullopt;
  if (!code) return {};
  if (const auto expected = expected_.extract(sample.binary)) {
    for (const uint64_t offset : expected.mapped()) code->info->Expect(offset);
  }
  return {code->info->AccessOf(code->offset, sample.op), code->info, sample.binary};
}

DataName DebugKeys::NameOf(const SampledAccess& sample) {
  const DataName name = Locate(sample).access.Name();
  return {KeyText(name.type, sample.binary), KeyText(name.field, sample.binary)};
}

void DebugKeys::Expect(const Key* key, std::span<const absl::string_view> inputs) {
  if (key->column == Column::kCode) return;
  const SampledAccess sample = AccessFrom(inputs);
  if (const std::optional<uint64_t> offset = OffsetOf(sample.code); offset && IsAccess(sample.op))
    expected_[sample.binary].insert(*offset);
}

std::string DebugKeys::ValueOf(const Key* key, std::span<const absl::string_view> inputs) {
  if (key->column == Column::kCode)
    return CodeText(inputs[0], inputs[1], key->name == "inlined" ? &DebugInfo::Inlined : &DebugInfo::SourceLine);
  DataName name = NameOf(AccessFrom(inputs));
  return std::move(key->name == "type" ? name.type : name.field);
}

std::string DebugKeys::Warning() const {
  if (lacking_.empty()) return "";
  return absl::StrCat("no debug information was found for ", ListText(lacking_),
                      "; install it, point --symfs at it, or set DEBUGINFOD_URLS");
}

}  // namespace memd
