#include "daemon/naming/symbol_table.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>
#include <span>
#include <tuple>

#include "absl/strings/ascii.h"
#include "base/bits.h"
#include "daemon/host/object.h"

namespace memd {
namespace {

// Cuts "memcpy@@GLIBC_2.14" down to "memcpy". A name with other characters is a JIT's, such as
// "JS:*run /app/@scope/a.js", and stays whole.
void StripVersion(std::string& name) {
  const size_t at = name.find('@');
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::string_view("_.$@+-").find(c) != absl::string_view::npos;
  };
  if (at != std::string::npos && at > 0 && std::ranges::all_of(name, is_plain)) name.resize(at);
}

std::optional<uint64_t> AddressInMemory(const std::vector<Segment>& segments, uint64_t offset, Interval& offsets) {
  offsets.Narrow({.begin = kOffsetInMemory});
  if (segments.empty()) return std::nullopt;
  return segments.front().address - segments.front().file_offset + (offset - kOffsetInMemory);
}

// By `address`, and then by `less`. It deals the symbols into buckets in place, which takes a third of the time that
// comparing takes, and hardly any where they are in order already.
template <typename Symbol>
void SortByAddress(std::span<Symbol> symbols, const auto& less) {
  constexpr size_t kFewSymbols = 24, kMaxBuckets = 2048;
  if (symbols.size() <= kFewSymbols) return std::sort(symbols.begin(), symbols.end(), less);
  const auto [lowest, highest] = std::ranges::minmax(symbols | std::views::transform(&Symbol::address));
  if (lowest == highest) return std::sort(symbols.begin(), symbols.end(), less);
  const size_t buckets = std::min(std::bit_floor(symbols.size() / 2), kMaxBuckets);
  const int shift = static_cast<int>(std::bit_width((highest - lowest) / buckets));
  const auto bucket_of = [shift, base = lowest](const Symbol& symbol) { return (symbol.address - base) >> shift; };

  std::vector<size_t> ends(buckets);
  for (const Symbol& symbol : symbols) ++ends[bucket_of(symbol)];
  std::vector<size_t> next(buckets);  // Where each bucket's next symbol goes.
  std::exclusive_scan(ends.begin(), ends.end(), next.begin(), size_t{0});
  std::inclusive_scan(ends.begin(), ends.end(), ends.begin());
  for (size_t bucket = 0, begin = 0; bucket < buckets; begin = ends[bucket++]) {
    // Each swap puts one symbol in its bucket. Those of one sweep do not wait for each other.
    while (next[bucket] < ends[bucket]) {
      for (size_t i = next[bucket]; i < ends[bucket]; ++i)
        std::swap(symbols[i], symbols[next[bucket_of(symbols[i])]++]);
    }
    SortByAddress(symbols.subspan(begin, ends[bucket] - begin), less);
  }
}

}  // namespace

std::optional<uint64_t> AddressOf(const std::vector<Segment>& segments, uint64_t file_offset, Interval& offsets) {
  // The kernel's table, whose one segment has no end, is by address.
  if (segments.size() != 1 || segments.front().file_bytes != ~uint64_t{0}) {
    if (file_offset >= kOffsetInMemory) return AddressInMemory(segments, file_offset, offsets);
    offsets.Narrow({.end = kOffsetInMemory});
  }
  // Segments overlap in the file, so the answer may change at any one's bounds.
  for (const Segment& segment : segments) {
    for (const uint64_t bytes : {uint64_t{0}, segment.file_bytes, segment.memory_bytes}) {
      const uint64_t bound = segment.file_offset + bytes;
      offsets.Narrow(bound > file_offset ? Interval{.end = bound} : Interval{.begin = bound});
    }
  }
  // What is zero-filled follows a segment's bytes in memory, where in the file another segment may. Of several
  // segments, it is the last that ends in .bss. One that has no bytes in the file has no meaningful offset either.
  for (const auto extent : {&Segment::file_bytes, &Segment::memory_bytes}) {
    for (const Segment& segment : std::views::reverse(segments)) {
      const uint64_t within = file_offset - segment.file_offset;
      if (segment.file_bytes > 0 && within < segment.*extent) return segment.address + within;
    }
  }
  return std::nullopt;
}

std::string SymbolTable::NameOf(const Symbol& symbol) const {
  std::string name = names_.At(symbol.name);
  StripVersion(name);
  return symbol.binding == static_cast<uint32_t>(Binding::kPltStub) && !name.empty() ? name + "@plt" : name;
}

SymbolTable::Found SymbolTable::Find(uint64_t file_offset) const {
  Found found;
  const std::optional<uint64_t> address = AddressOf(segments_, file_offset, found.offsets);
  if (!address) return found;
  // By distances, which do not wrap around.
  const auto starts_at = [&](uint64_t at) {
    found.offsets.Narrow({.begin = file_offset - std::min(*address - at, file_offset)});
  };
  const auto ends_at = [&](uint64_t at) {
    found.offsets.Narrow({.end = file_offset + std::min(at - *address, ~file_offset)});
  };

  // Of several names for one address, people know the global one with the fewest underscores in front.
  std::optional<std::tuple<uint32_t, size_t, size_t, std::string>> best;
  // Hand-written code has entry points within functions, so the nearest symbol may end before one that encloses it.
  constexpr int kMaxTried = 32;
  auto symbol = std::ranges::upper_bound(symbols_, *address, {}, &Symbol::address);
  if (symbol != symbols_.end()) ends_at(symbol->address);
  for (int tried = 0; tried < kMaxTried && symbol != symbols_.begin(); ++tried) {
    if (best && (symbol - 1)->address != symbol->address) break;
    --symbol;
    const bool covers = *address - symbol->address < symbol->size;
    starts_at(covers ? symbol->address : symbol->address + symbol->size);
    if (!covers) continue;
    ends_at(symbol->address + symbol->size);
    const std::string name = NameOf(*symbol);
    std::tuple rank(uint32_t{symbol->binding}, name.find_first_not_of('_'), ~name.size(), name);
    if (!best || rank < *best) best = std::move(rank);
  }
  if (best) found.name = std::get<std::string>(*std::move(best));
  return found;
}

SymbolTable::Builder::Builder(size_t max_bytes) : max_bytes_(max_bytes) { table_.names_ = NameStore(max_bytes / 32); }

bool SymbolTable::Builder::AddNames(absl::string_view names) {
  constexpr uint64_t kMaxNamesBytes = uint64_t{1} << 30;
  if (table_.bytes() > max_bytes_ || table_.names_.size() + names.size() >= kMaxNamesBytes) return false;
  table_.names_.Append(names);
  return true;
}

bool SymbolTable::Builder::Reserve(size_t more_symbols) {
  if (table_.bytes() + more_symbols * sizeof(Symbol) > max_bytes_) return false;
  table_.symbols_.reserve(table_.symbols_.size() + more_symbols);
  return true;
}

bool SymbolTable::Builder::AddSymbol(uint64_t address, uint64_t size, uint32_t name_offset, Binding binding) {
  if (table_.bytes() > max_bytes_) return false;
  const auto capped_size = static_cast<uint32_t>(std::min(size, LowBits(31)));
  table_.symbols_.push_back({address, capped_size, false, name_offset, static_cast<uint32_t>(binding)});
  return true;
}

bool SymbolTable::Builder::AddOpenSymbol(uint64_t address, uint64_t max_size, uint32_t name_offset, Binding binding) {
  if (!AddSymbol(address, max_size, name_offset, binding)) return false;
  table_.symbols_.back().is_open = true;
  return true;
}

std::optional<uint64_t> SymbolTable::Builder::FindAddress(absl::string_view name) const {
  for (const Symbol& symbol : table_.symbols_) {
    if ((symbol.size == 0 || symbol.is_open) && table_.NameOf(symbol) == name) return symbol.address;
  }
  return std::nullopt;
}

SymbolTable SymbolTable::Builder::Build(bool ends_at_next) && {
  std::vector<Symbol>& symbols = table_.symbols_;
  // Find() looks at the last aliases only, so the preferred ones go there. Those with a size come before the open ones.
  const auto key = [](const Symbol& symbol) {
    return std::pair(symbol.address,
                     uint64_t{symbol.is_open} << 62 | uint64_t{3U - symbol.binding} << 32 | symbol.name);
  };
  SortByAddress(std::span(symbols), [&](const Symbol& a, const Symbol& b) { return key(a) < key(b); });
  uint64_t next = ~uint64_t{0};
  for (size_t i = symbols.size(); i-- > 0;) {
    if (i + 1 < symbols.size() && symbols[i + 1].address != symbols[i].address) next = symbols[i + 1].address;
    if (ends_at_next || symbols[i].is_open)
      symbols[i].size = std::min<uint64_t>(symbols[i].size, next - symbols[i].address);
  }
  uint64_t covered_until = 0;
  for (Symbol& symbol : symbols) {
    if (!symbol.is_open) covered_until = std::max(covered_until, symbol.address + symbol.size);
    if (symbol.is_open && symbol.address < covered_until) symbol.size = 0;
  }
  std::erase_if(symbols, [](const Symbol& symbol) { return symbol.size == 0; });
  if (symbols.size() < symbols.capacity() * 3 / 4) symbols.shrink_to_fit();
  table_.names_.ShrinkToFit();
  return std::move(table_);
}

}  // namespace memd
