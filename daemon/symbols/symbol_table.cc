#include "daemon/symbols/symbol_table.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <tuple>

namespace memd {

uint32_t SymbolTable::Builder::AddNames(absl::string_view names) {
  const auto offset = static_cast<uint32_t>(table_.names_.size());
  table_.names_.append(names.data(), names.size());
  return offset;
}

void SymbolTable::Builder::AddSymbol(uint64_t address, uint64_t size, uint32_t name_offset, Binding binding) {
  const auto capped_size = static_cast<uint32_t>(std::min<uint64_t>(size, std::numeric_limits<uint32_t>::max()));
  table_.symbols_.push_back({address, capped_size, name_offset, static_cast<uint32_t>(binding)});
}

SymbolTable SymbolTable::Builder::Build() && {
  // Of several names for one address, people know the global one with the fewest underscores in front.
  const auto preference = [this](const Symbol& symbol) {
    const absl::string_view name = table_.NameOf(symbol);
    return std::tuple(uint32_t{symbol.binding}, name.find_first_not_of('_'), ~name.size(), name);
  };
  std::vector<Symbol>& symbols = table_.symbols_;
  std::ranges::sort(symbols, [&](const Symbol& a, const Symbol& b) {
    return a.address != b.address ? a.address < b.address : preference(a) < preference(b);
  });
  symbols.erase(std::ranges::unique(symbols, {}, &Symbol::address).begin(), symbols.end());
  symbols.shrink_to_fit();
  table_.names_.shrink_to_fit();
  return std::move(table_);
}

absl::string_view SymbolTable::NameOf(const Symbol& symbol) const {
  const char* start = names_.c_str() + symbol.name;
  const absl::string_view name(start, strnlen(start, kMaxNameBytes));
  return name.substr(0, name.find('@'));
}

const SymbolTable::Symbol* SymbolTable::Find(uint64_t file_offset) const {
  // What is zero-filled follows a segment's bytes in memory, where in the file another segment may.
  for (const auto extent : {&Segment::file_bytes, &Segment::memory_bytes}) {
    for (const Segment& segment : segments_) {
      const uint64_t within = file_offset - segment.file_offset;
      if (within < segment.*extent) return FindAddress(segment.address + within);
    }
  }
  return nullptr;
}

const SymbolTable::Symbol* SymbolTable::FindAddress(uint64_t address) const {
  // Hand-written code has entry points within functions, so the nearest symbol may end before one that encloses it.
  constexpr int kMaxNested = 4;
  auto symbol = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  for (int tries = 0; tries < kMaxNested && symbol != symbols_.begin(); ++tries) {
    --symbol;
    if (address - symbol->address < symbol->size) return &*symbol;
  }
  return nullptr;
}

}  // namespace memd
