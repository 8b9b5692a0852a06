#include "daemon/discovery/kallsyms.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/string_pool.h"

namespace memd {
namespace {

constexpr uint32_t kMaxFunctionBytes = 64 << 10;
constexpr uint32_t kMaxVariableBytes = 1 << 20;

bool IsMark(absl::string_view name, bool is_code) {
  if (!is_code) return absl::StartsWith(name, "_");
  return absl::StartsWith(name, "_") && (absl::EndsWith(name, "text") || absl::EndsWith(name, "_text_start") ||
                                         absl::EndsWith(name, "_end") || absl::EndsWith(name, "_begin"));
}

// 0 unless it is a number. The library's functions take five times as long, which for this list is most of the time.
uint64_t ParseHex(absl::string_view text) {
  static constexpr uint8_t kNoDigit = 16;
  static constexpr std::array<uint8_t, 256> kDigits = [] {
    std::array<uint8_t, 256> digits{};
    digits.fill(kNoDigit);
    for (uint8_t digit = 0; digit < kNoDigit; ++digit) digits["0123456789abcdef"[digit]] = digit;
    return digits;
  }();
  uint64_t value = 0;
  uint8_t seen = 0;
  for (const uint8_t digit : BytesOf(text)) {
    value = value << 4 | kDigits[digit];
    seen |= kDigits[digit];
  }
  return seen < kNoDigit && text.size() <= 2 * sizeof(value) ? value : 0;
}

// Each of their symbols comes and goes by itself.
bool IsMadeAtRunTime(absl::string_view module) { return module == "bpf" || absl::StartsWith(module, "__builtin__"); }

}  // namespace

// "ffffffffc0a01000 t ext4_iget\t[ext4]"
void ReadKallsyms(const Fd& file, absl::FunctionRef<void(const Kallsym&)> take) {
  ReadLines(file, 0, kUnknown, [&](absl::string_view line) {
    constexpr size_t kDigits = 2 * sizeof(uint64_t);
    const size_t space = line.size() > kDigits && line[kDigits] == ' ' ? kDigits : line.find(' ');
    if (space == absl::string_view::npos || line.size() < space + 4) return;
    const char type = absl::ascii_tolower(line[space + 1]);
    const absl::string_view rest = line.substr(space + 3);
    // Half of the lines are for padding. Others are for absolute values, and marks for disassemblers.
    if (absl::StartsWith(rest, "__pfx_") || type == 'a' || rest[0] == '$') return;
    const uint64_t address = ParseHex(line.substr(0, space));
    if (address < Bit(30)) return;  // Per-CPU variables have small offsets for addresses.
    const size_t tab = rest.back() == ']' ? rest.find('\t') : absl::string_view::npos;
    const absl::string_view name = rest.substr(0, tab), module = absl::ClippedSubstr(rest, name.size() + 1);
    const bool is_code = type == 't' || type == 'w';
    take({address, IsMark(name, is_code) ? 0 : (is_code ? kMaxFunctionBytes : kMaxVariableBytes),
          type != line[space + 1], name, module.size() < 2 ? "" : module.substr(1, module.size() - 2)});
  });
}

std::vector<perf::SideBand> DescribeKernel(const Fd& kallsyms, uint64_t generation) {
  struct Start {
    uint64_t address;
    int64_t owner;  // A module, or a symbol made at run time.
  };
  StringPool owners;
  std::vector<Start> starts;
  Start core_end{0, owners.Intern("")};
  ReadKallsyms(kallsyms, [&](const Kallsym& symbol) {
    if (!symbol.module.empty()) {
      const bool is_single = IsMadeAtRunTime(symbol.module);
      starts.push_back({symbol.address, owners.Intern(absl::StrCat(symbol.module, " ", is_single ? symbol.name : ""))});
    } else if (symbol.address > core_end.address) {
      // The kernel proper is sorted and of one piece, so a few of its symbols will do.
      if (starts.empty() || symbol.address - starts.back().address > kMaxFunctionBytes)
        starts.push_back({symbol.address, 0});
      core_end.address = symbol.address;
    }
  });
  if (core_end.address != 0) starts.push_back(core_end);
  std::ranges::sort(starts, {}, &Start::address);

  std::vector<perf::SideBand> records;
  for (auto first = starts.begin(), next = first; first != starts.end(); first = next) {
    next = std::find_if(first, starts.end(), [&](const Start& start) { return start.owner != first->owner; });
    const uint64_t last = (next - 1)->address;
    const uint64_t room = (next == starts.end() ? kUnknown : next->address) - last;
    const uint64_t size = last - first->address + std::min<uint64_t>(room, kMaxFunctionBytes);
    const auto [module, symbol] = std::pair<std::string, std::string>(absl::StrSplit(owners[first->owner], ' '));
    perf::SideBand& record = records.emplace_back(perf::SideBand{0, {}});
    if (!symbol.empty()) {
      record.what = perf::KernelSymbol{first->address, size, symbol, module == "bpf"};
    } else {
      record.what = perf::Mmap{{},
                               first->address,
                               size,
                               0,
                               module.empty() ? "[kernel.kallsyms]" : module + ".ko",
                               {.build_id = "", .generation = generation},
                               /*executable=*/true,
                               /*kernel=*/true};
    }
  }
  return records;
}

}  // namespace memd
