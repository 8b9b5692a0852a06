#include "daemon/naming/namer.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/hot.h"
#include "base/string_pool.h"
#include "daemon/naming/stack_roots.h"
#include "profile/schema/stack_text.h"
#include "profile/table/table.h"

namespace memd {
namespace {

using Objects = Catalog::Snapshot::element_type;

constexpr uint64_t kNoOffset = location::kOffset.mask();

// The codes that one key's values have been given.
class KnownCodes {
 public:
  static constexpr Code kNotYet = -3;
  // With the empty slots around it.
  static constexpr size_t kEntryBytes = 32;

  explicit KnownCodes(Key::Kind kind) : is_by_object_(kind < Key::Kind::kSymbol) {}

  Code& At(uint64_t value) {
    if (!IsListed(value)) return by_value_.try_emplace(value, kNotYet).first->second;
    if (by_object_.size() <= IndexOf(value)) by_object_.resize(IndexOf(value) + 1, kNotYet);
    return by_object_[IndexOf(value)];
  }

  void Forget(uint64_t value) { IsListed(value) ? void(At(value) = kNotYet) : void(by_value_.erase(value)); }
  void Prefetch(std::span<const uint64_t> values) const {
    constexpr size_t kMostInCache = 1 << 11;
    if (by_value_.size() <= kMostInCache) return;
    for (const uint64_t value : values) by_value_.prefetch(value);
  }

 private:
  // For higher ids than this, a list of them all would be mostly unused.
  static constexpr size_t kMaxListed = 1 << 13;

  static size_t IndexOf(uint64_t id) { return (id + 1) & kNoObject; }  // kNoObject comes first.
  bool IsListed(uint64_t value) const { return is_by_object_ && IndexOf(value) < kMaxListed; }

  bool is_by_object_;
  std::vector<Code> by_object_;
  absl::flat_hash_map<uint64_t, Code> by_value_;
};

// The bits in which any of `words` differs from the first.
MEMD_HOT uint64_t VaryingBits(std::span<const uint64_t> words) {
  uint64_t bits = 0;
  for (const uint64_t word : words) bits |= word ^ words[0];
  return bits;
}

// `words` are those of the packed keys that hold `part`.
MEMD_HOT void UnpackCodes(std::span<const uint64_t> words, const KeyPacker::Part& part, const Key& key, Code* codes) {
  const Key own_key = key;  // The compiler can tell that `codes` does not overlap a copy.
  const int rotation = part.rotation & 63;
  for (size_t i = 0; i < words.size(); ++i) codes[i] = own_key.CodeOf(std::rotr(words[i], rotation));
}

MEMD_HOT void UnpackValues(std::span<const uint64_t> words, const KeyPacker::Part& part, BitField field,
                           uint64_t* values) {
  const int rotation = part.rotation & 63;
  for (size_t i = 0; i < words.size(); ++i) values[i] = field.Get(std::rotr(words[i], rotation));
}

// Whether a symbol that was found in `object` would be found again, whatever the host does.
bool HasLastingSymbols(const Object& object) {
  return !object.jit && (!object.file || !object.file->id.build_id.empty() || object.file->id.stamp != 0);
}

// Whether each id still means what it meant.
bool Extends(const Catalog::Snapshot& later, const Catalog::Snapshot& earlier) {
  const auto is_kept = [](const auto& before, const auto& now) { return before == nullptr || before == now; };
  return later == earlier ||
         (later->size() >= earlier->size() && std::equal(earlier->begin(), earlier->end(), later->begin(), is_kept));
}

}  // namespace

class Namer {
 public:
  Namer(const KeyPacker& packer, Symbolizer& symbolizer, bool names_are_final)
      : packer_(packer),
        symbolizer_(symbolizer),
        names_are_final_(names_are_final),
        table_(packer.keys()),
        by_word_(packer.words()),
        varying_bits_(packer.words()) {
    for (const Key* key : packer.keys()) known_.emplace_back(key->kind);
    if (const Key* const pid = KeyNamed("pid"); Contains(packer.keys(), pid)) pids_ = &packer.PartOf(pid);
  }

  Table& table() { return table_; }
  // Whether what it remembers still holds, and takes less than `max_bytes`.
  bool CanGoOn(const Catalog::Snapshot& catalog, size_t max_bytes) const {
    return bytes_ < max_bytes && (catalog_ == nullptr || Extends(catalog, catalog_));
  }

  // Forgets the codes that may be different in another tally.
  void EndTally() {
    for (const auto& [k, value] : fleeting_) known_[k].Forget(value);
    bytes_ -= fleeting_.size() * KnownCodes::kEntryBytes;
    fleeting_.clear();
    if (names_are_final_) return;
    frame_names_.clear();
    frame_texts_ = {};
  }

  // Replaces the table's codes, and adds to its strings. `packed` has one key after another.
  void Name(std::span<const uint64_t> packed, size_t rows, const Catalog::Snapshot& catalog, const Stacks& stacks) {
    catalog_ = catalog;
    for (std::vector<Code>& column : table_.columns) column.resize(rows);
    // A few rows at a time, so that they stay in the cache from one key to the next.
    for (size_t first = 0; first < rows; first += SampleBatch::kCapacity) {
      const size_t count = std::min(SampleBatch::kCapacity, rows - first);
      const uint64_t* const keys = packed.data() + first * by_word_.size();
      KeyPacker::Deinterleave(keys, count, by_word_);
      for (size_t word = 0; word < by_word_.size(); ++word)
        varying_bits_[word] = VaryingBits(std::span(by_word_[word]).first(count));
      for (size_t k = 0; k < known_.size(); ++k) FillCodes(k, keys, stacks, {table_.columns[k].data() + first, count});
    }
    handles_.clear();
    symbolizer_.EndRound();
  }

 private:
  // For the rows in `by_word_`, which `keys` has too.
  void FillCodes(size_t k, const uint64_t* keys, const Stacks& stacks, std::span<Code> codes) {
    const Key& key = *packer_.keys()[k];
    const KeyPacker::Part& part = packer_.PartOf(&key);
    // Most keys of a wide table have the same value in many rows on end.
    const bool varies = (std::rotr(varying_bits_[part.word], part.rotation) & key.field.mask()) != 0;
    const std::span<const uint64_t> words = std::span(by_word_[part.word]).first(varies ? codes.size() : 1);
    if (key.is_name()) {
      KeyPacker::Words values;
      UnpackValues(words, part, key.field, values.data());
      KnownCodes& known = known_[k];
      known.Prefetch(std::span(values).first(words.size()));
      for (size_t i = 0; i < words.size(); ++i) {
        Code& code = known.At(values[i]);
        if (code == KnownCodes::kNotYet) [[unlikely]]
          code = Learn(k, stacks, values[i], pids_ == nullptr ? 0 : pids_->Unpack(keys + i * by_word_.size()));
        codes[i] = code;
      }
    } else {
      UnpackCodes(words, part, key, codes.data());
    }
    if (!varies) std::ranges::fill(codes, Code{codes[0]});
  }

  // `pid` is that of a sample with that value, or 0.
  Code Learn(size_t k, const Stacks& stacks, uint64_t value, uint32_t pid) {
    using enum Key::Kind;
    const Key::Kind kind = packer_.keys()[k]->kind;
    bytes_ += KnownCodes::kEntryBytes;
    if (kind == kStack) {
      fleeting_.emplace_back(k, value);  // Later tallies give the same stack another number.
      return CodeOfStack(*catalog_, stacks.Find(value), pid);
    }
    const uint64_t id = kind < kSymbol ? value : location::kObject.Get(value);
    if (id == kNoObject) return kUnknownCode;
    const Object& object = *(*catalog_)[id];
    const Code code = LookUp(object, kind, location::kOffset.Get(value), pid);
    const bool may_change = kind == kBinary || (kind == kSymbol && (code < 0 || !HasLastingSymbols(object)));
    if (may_change && !names_are_final_) fleeting_.emplace_back(k, value);
    return code;
  }

  // The same text may come twice; whoever adds up the rows sees to that.
  Code Add(std::string text) {
    if (text.empty()) return kUnknownCode;
    bytes_ += sizeof(std::string) + text.size();
    table_.strings.push_back(std::move(text));
    return std::ssize(table_.strings) - 1;
  }

  Code LookUp(const Object& object, Key::Kind kind, uint64_t offset, uint32_t pid) {
    using enum Key::Kind;
    switch (kind) {
      case kPod:
        return Share(object.pod);
      case kContainer:
        return Share(object.container);
      case kMemoryKind:
        return Share(object.memory_kind);
      case kBinary:
        // The symbolizer identifies only the files that it has been asked about of late.
        if (opened_.contains(&object)) Open(object, pid);
        return Share(symbolizer_.IdentityOf(object, pid));
      case kSymbol:
        return Share(SymbolAt(object, offset, pid));
      case kLocation:
        return Add(offset == kNoOffset ? object.name : absl::StrCat(object.name, "+0x", absl::Hex(offset)));
      default:
        return Share(object.name);
    }
  }

  Code CodeOfStack(const Objects& objects, Stacks::Stack stack, uint32_t pid) {
    if (stack.locations.empty()) return kUnknownCode;
    // A C library that is stripped has no name for the function that calls main().
    constexpr size_t kOutermostFrames = 2;
    // The dynamic linker's entry point has no table to say that it is the outermost.
    const bool is_complete =
        stack.end == StackEnd::kComplete || FrameName(objects, stack.locations.back(), pid) == "_start" ||
        (stack.end == StackEnd::kUnverified &&
         std::ranges::any_of(stack.locations.last(std::min(stack.locations.size(), kOutermostFrames)),
                             [&](uint64_t place) { return StartsThread(FrameName(objects, place, pid)); }));
    stack_text_.clear();
    if (!is_complete) AppendFrame(kTruncatedFrame, stack_text_);
    for (auto place = stack.locations.rbegin(); place != stack.locations.rend(); ++place)
      AppendFrame(FrameName(objects, *place, pid), stack_text_);
    return Share(stack_text_);
  }

  // A function without a name goes by its binary, as in "[libc.so.6]".
  absl::string_view FrameName(const Objects& objects, uint64_t place, uint32_t pid) {
    const auto [frame, is_new] = frame_names_.try_emplace(place, kUnknownText);
    const uint64_t id = location::kObject.Get(place);
    if (!is_new || id == kNoObject) return frame->second;
    if (names_are_final_) bytes_ += KnownCodes::kEntryBytes;
    const Object& object = *objects[id];
    absl::string_view name = SymbolAt(object, location::kOffset.Get(place), pid);
    std::string binary;
    if (name.empty()) name = binary = object.name.starts_with('[') ? object.name : absl::StrCat("[", object.name, "]");
    return frame->second = frame_texts_[frame_texts_.Intern(name)];
  }

  Symbolizer::Handle Open(const Object& object, uint32_t pid) {
    const auto [handle, is_new] = handles_.try_emplace(&object);
    if (is_new) {
      handle->second = symbolizer_.Open(object, pid);
      opened_.insert(&object);
    }
    return handle->second;
  }

  // Valid until the next call, and empty if unknown.
  absl::string_view SymbolAt(const Object& object, uint64_t offset, uint32_t pid) {
    if (offset == kNoOffset) return {};
    return symbolizer_.NameAt(Open(object, pid), object, offset, pid);
  }

  // For a name that many values have, as a function's instructions do.
  Code Share(absl::string_view name) {
    if (const auto known = shared_codes_.find(name); known != shared_codes_.end()) return known->second;
    const Code code = Add(std::string(name));
    if (code < 0) return code;
    shared_codes_.emplace(table_.strings[code], code);
    bytes_ += KnownCodes::kEntryBytes;
    return code;
  }

  const KeyPacker& packer_;
  Symbolizer& symbolizer_;
  const bool names_are_final_;
  const KeyPacker::Part* pids_ = nullptr;
  Catalog::Snapshot catalog_;
  Table table_;  // Its strings never move.
  std::vector<KeyPacker::Words> by_word_;
  std::vector<uint64_t> varying_bits_;  // By word.
  std::vector<KnownCodes> known_;       // By key.
  // The indexes of keys, and their values, whose codes hold only for the present tally.
  std::vector<std::pair<size_t, uint64_t>> fleeting_;
  size_t bytes_ = 0;
  absl::flat_hash_set<const Object*> opened_;
  absl::flat_hash_map<const Object*, Symbolizer::Handle> handles_;
  absl::flat_hash_map<absl::string_view, Code> shared_codes_;
  StringPool frame_texts_;
  absl::flat_hash_map<uint64_t, absl::string_view> frame_names_;  // By location.
  std::string stack_text_;
};

RowNamer::RowNamer(const KeyPacker& packer, Symbolizer& symbolizer, Options options)
    : packer_(packer), symbolizer_(symbolizer), options_(options) {}
RowNamer::RowNamer(RowNamer&&) noexcept = default;
RowNamer::~RowNamer() = default;

void RowNamer::Name(const CountedTable& rows, const Catalog::Snapshot& catalog, const Stacks& stacks,
                    absl::FunctionRef<void(Table&)> take) {
  if (rows.size() == 0) return;
  if (namer_ == nullptr || !namer_->CanGoOn(catalog, options_.max_bytes))
    namer_ = std::make_unique<Namer>(packer_, symbolizer_, options_.names_are_final);
  Table& table = namer_->table();
  // The codes should stay in the L2 cache. But whoever takes a table visits all its strings, so it has enough rows to
  // be worth that.
  constexpr size_t kCodesAtOnce = 48 << 10, kStringsPerRow = 32;
  const auto rows_at_once = [&] {
    return kCodesAtOnce / (table.keys.size() + 1) + table.strings.size() / kStringsPerRow;
  };
  std::vector<uint64_t> keys;
  for (CountedTable::Cursor cursor; rows.Read(cursor, rows_at_once(), keys, table.measures);) {
    namer_->Name(keys, table.measures.size(), catalog, stacks);
    take(table);
  }
  namer_->EndTally();
  for (std::vector<Code>& column : table.columns) column = std::vector<Code>();
  table.measures = std::vector<Measures>();
  if (!namer_->CanGoOn(catalog, options_.max_bytes)) namer_ = nullptr;
}

SampleNamer::SampleNamer(const KeyPacker& packer, Symbolizer& symbolizer) : packer_(packer), symbolizer_(symbolizer) {}
SampleNamer::~SampleNamer() = default;

Table& SampleNamer::Name(std::span<const uint64_t> packed, const Catalog::Snapshot& catalog, const Stacks& stacks) {
  constexpr size_t kMaxBytes = size_t{16} << 20;
  has_continued_ = namer_ != nullptr && namer_->CanGoOn(catalog, kMaxBytes);
  if (!has_continued_) namer_ = std::make_unique<Namer>(packer_, symbolizer_, /*names_are_final=*/true);
  namer_->Name(packed, packed.size() / packer_.words(), catalog, stacks);
  return namer_->table();
}

}  // namespace memd
