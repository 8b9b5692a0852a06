#include "client/debug/enrich.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/demangle.h"
#include "base/printable.h"
#include "base/status_macros.h"

namespace memd {
namespace {

using Instruction = v1::InstructionReport::Instruction;

// A function of up to this many instructions, about a screen, is shown whole.
constexpr size_t kShortFunction = 60;
// Of a longer one, this many are shown on each side of a sampled instruction.
constexpr size_t kContext = 3;

// "call 0x1040" gets the name of the function that starts there.
std::string WithTarget(const std::string& text, DebugInfo& info) {
  const size_t at = text.rfind("0x");
  uint64_t target = 0;
  const bool is_branch = text.starts_with("call") || text.starts_with('j') || text.starts_with('b');
  if (!is_branch || at == std::string::npos || !absl::SimpleHexAtoi(text.substr(at), &target)) return text;
  const std::string name = info.FunctionStartingAt(target);
  return name.empty() ? text : absl::StrCat(text, " <", Demangle(Printable(name), /*with_parameters=*/false), ">");
}

void KeepNearSamples(std::map<uint64_t, Instruction>& all) {
  std::vector<bool> is_kept(all.size());
  size_t index = 0;
  for (const auto& [offset, instruction] : all) {
    for (size_t near = index - std::min(index, kContext);
         instruction.samples() > 0 && near <= std::min(index + kContext, all.size() - 1); ++near) {
      is_kept[near] = true;
    }
    ++index;
  }
  index = 0;
  std::erase_if(all, [&](const auto& /*entry*/) { return !is_kept[index++]; });
}

absl::Status AddCode(DebugInfo& info, std::map<uint64_t, Instruction>& all) {
  uint64_t first_offset = 0;
  const std::optional<MachineCode> code = info.FunctionAround(all.begin()->first, first_offset);
  if (!code) return absl::NotFoundError("its code was not found; point --symfs at its binary, or set DEBUGINFOD_URLS");
  ASSIGN_OR_RETURN(const std::vector<Disassembled> lines, Disassemble(*code));
  for (const Disassembled& line : lines)
    all[first_offset + line.address - code->address].set_text(WithTarget(line.text, info));
  for (auto& [offset, instruction] : all) {
    instruction.set_offset(offset);
    instruction.set_address(absl::StrCat(absl::Hex(code->address + offset - first_offset)));
  }
  return absl::OkStatus();
}

}  // namespace

SampledAccess AccessAt(const v1::SharingReport::Offset& at) {
  return {at.line_place(), at.binary_daddr(), at.code(), at.binary(), Op::kLoad};
}

void Enrich(DebugKeys& keys, v1::SharingReport& report) {
  for (v1::SharingReport::Line& line : *report.mutable_rows()) {
    std::vector<std::string> fields;
    for (v1::SharingReport::Offset& at : *line.mutable_offsets()) {
      at.set_srcline(keys.SourceLineOf(at.code(), at.binary()));
      at.set_field(keys.NameOf(AccessAt(at)).field);
      const bool is_known = at.field() != kUnknownText && at.field() != kFoldedText;
      if (is_known && std::ranges::count(fields, at.field()) == 0) fields.push_back(at.field());
    }
    line.set_fields(absl::StrJoin(fields, " "));
  }
}

void Enrich(DebugKeys& keys, v1::InstructionReport& report, bool whole) {
  if (report.rows().empty()) return;
  std::map<uint64_t, Instruction> all;
  for (const Instruction& each : report.rows()) all[each.offset()] = each;
  DebugInfo& info = keys.InfoOf(report.binary());
  if (const absl::Status status = AddCode(info, all); !status.ok()) {
    report.add_notes(absl::StrCat("Only the sampled offsets are shown: ", status.message(), "."));
  } else if (!info.has_dwarf()) {
    report.add_notes(absl::StrCat("There are no source lines: ", keys.Warning(), "."));
  }
  if (const size_t count = all.size(); !whole && count > kShortFunction) {
    KeepNearSamples(all);
    if (all.size() < count) report.add_notes("Instructions far from any sample are left out; --limit 0 shows all.");
  }
  report.clear_rows();
  for (auto& [offset, instruction] : all) {
    if (info.has_dwarf()) {
      instruction.set_srcline(Printable(info.SourceLine(offset)));
      if (const std::string inlined = info.Inlined(offset); inlined != "none")
        instruction.set_inlined(Printable(inlined));
      const DataName data = info.AccessOf(offset, Op::kLoad).Name();
      instruction.set_type(Printable(data.type));
      instruction.set_field(Printable(data.field));
    }
    *report.add_rows() = std::move(instruction);
  }
}

}  // namespace memd
