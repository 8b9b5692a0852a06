#include "daemon/naming/namer.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/string_pool.h"
#include "daemon/naming/stack_roots.h"
#include "profile/schema/stack_text.h"
#include "profile/table/table.h"

namespace memd {
namespace {

// The codes that one key's values have been given.
class KnownCodes {
 public:
  static constexpr Code kNotYet = -3;

  Code& At(Key::Kind kind, uint64_t value, size_t objects) {
    if (kind >= Key::Kind::kSymbol || objects > kMaxListed) return by_value_.try_emplace(value, kNotYet).first->second;
    if (by_object_.size() <= objects) by_object_.resize(objects + 1, kNotYet);
    return by_object_[value < objects ? value + 1 : 0];
  }

  void Prefetch(uint64_t value) const { by_value_.prefetch(value); }
  // It no longer fits the L2 cache.
  bool is_large() const { return by_value_.size() > kMaxListed; }

 private:
  // With more objects than this, a list of them all would be mostly unused.
  static constexpr size_t kMaxListed = 1 << 13;

  std::vector<Code> by_object_;
  absl::flat_hash_map<uint64_t, Code> by_value_;
};

// Whether each id still means what it meant.
bool Extends(const Catalog::Snapshot& later, const Catalog::Snapshot& earlier) {
  const auto is_kept = [](const auto& before, const auto& now) { return before == nullptr || before == now; };
  return later == earlier ||
         (later->size() >= earlier->size() && std::equal(earlier->begin(), earlier->end(), later->begin(), is_kept));
}

}  // namespace

class Namer {
 public:
  Namer(const KeyPacker& packer, Symbolizer& symbolizer)
      : packer_(packer), symbolizer_(symbolizer), table_(packer.keys()), known_(packer.keys().size()) {}

  size_t lookups() const { return lookups_; }

  // Replaces the table's rows, and adds to its strings. `packed_at(row)` gives a row's packed keys.
  template <typename PackedAt>
  Table& Name(size_t rows, const Catalog::Snapshot& catalog, const Stacks& stacks, PackedAt packed_at) {
    const KeyList& keys = packer_.keys();
    const Catalog::Snapshot::element_type& objects = *catalog;
    std::vector<Code*> columns;
    for (std::vector<Code>& column : table_.columns) {
      column.resize(rows);
      columns.push_back(column.data());
    }
    const Key* const pid_key = KeyNamed("pid");
    const KeyPacker::Part* const pids = Contains(keys, pid_key) ? &packer_.PartOf(pid_key) : nullptr;
    // A few rows at a time, so that they stay in the cache from one key to the next.
    constexpr size_t kStep = 256;
    for (size_t first = 0; first < rows; first += kStep) {
      const size_t end = std::min(first + kStep, rows);
      for (size_t k = 0; k < keys.size(); ++k) {
        const Key key = *keys[k];
        const KeyPacker::Part part = packer_.PartOf(keys[k]);
        Code* const codes = columns[k];
        for (size_t row = first; !key.is_name() && row < end; ++row)
          codes[row] = key.CodeOf(part.Unpack(packed_at(row)));
        for (size_t row = first; known_[k].is_large() && row < end; ++row)
          known_[k].Prefetch(key.field.Get(part.Unpack(packed_at(row))));
        for (size_t row = first; key.is_name() && row < end; ++row) {
          const uint64_t value = key.field.Get(part.Unpack(packed_at(row)));
          Code& code = known_[k].At(key.kind, value, objects.size());
          if (code == KnownCodes::kNotYet)
            code = LookUp(objects, stacks, key.kind, value, pids == nullptr ? 0 : pids->Unpack(packed_at(row)));
          codes[row] = code;
        }
      }
    }
    handles_.clear();
    symbolizer_.EndRound();
    return table_;
  }

 private:
  // The same text may come twice; whoever adds up the rows sees to that.
  Code Add(std::string text) {
    if (text.empty()) return kUnknownCode;
    table_.strings.push_back(std::move(text));
    return std::ssize(table_.strings) - 1;
  }

  // `pid` is that of a sample there, or 0.
  Code LookUp(const Catalog::Snapshot::element_type& objects, const Stacks& stacks, Key::Kind kind, uint64_t value,
              uint32_t pid) {
    using enum Key::Kind;
    if (kind == kStack) return CodeOfStack(objects, stacks.Find(value), pid);
    ++lookups_;
    const uint64_t id = kind < kSymbol ? value : location::kObject.Get(value);
    if (id == kNoObject) return kUnknownCode;
    const Object& object = *objects[id];
    const uint64_t offset = location::kOffset.Get(value);
    const bool has_offset = offset != location::kOffset.mask();
    switch (kind) {
      case kPod:
        return Add(object.pod);
      case kContainer:
        return Add(object.container);
      case kMemoryKind:
        return Add(std::string(object.memory_kind));
      case kBinary:
        return Add(symbolizer_.IdentityOf(object, pid));
      case kSymbol:
        return has_offset ? Share(SymbolAt(object, offset, pid)) : kUnknownCode;
      case kLocation:
        return Add(has_offset ? absl::StrCat(object.name, "+0x", absl::Hex(offset)) : object.name);
      default:
        return Add(object.name);
    }
  }

  Code CodeOfStack(const Catalog::Snapshot::element_type& objects, Stacks::Stack stack, uint32_t pid) {
    if (stack.locations.empty()) return kUnknownCode;
    lookups_ += stack.locations.size();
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
  absl::string_view FrameName(const Catalog::Snapshot::element_type& objects, uint64_t place, uint32_t pid) {
    const auto [frame, is_new] = frame_names_.try_emplace(place, kUnknownText);
    const uint64_t id = location::kObject.Get(place);
    if (!is_new || id == kNoObject) return frame->second;
    const Object& object = *objects[id];
    const uint64_t offset = location::kOffset.Get(place);
    absl::string_view name = offset == location::kOffset.mask() ? "" : SymbolAt(object, offset, pid);
    std::string binary;
    if (name.empty()) name = binary = object.name.starts_with('[') ? object.name : absl::StrCat("[", object.name, "]");
    return frame->second = frame_texts_[frame_texts_.Intern(name)];
  }

  // Valid until the next call.
  absl::string_view SymbolAt(const Object& object, uint64_t offset, uint32_t pid) {
    const auto [handle, is_new] = handles_.try_emplace(&object);
    if (is_new) handle->second = symbolizer_.Open(object, pid);
    return symbolizer_.NameAt(handle->second, object, offset, pid);
  }

  // For a name that many values have, as a function's instructions do.
  Code Share(absl::string_view name) {
    if (const auto known = shared_codes_.find(name); known != shared_codes_.end()) return known->second;
    const Code code = Add(std::string(name));
    if (code >= 0) shared_codes_.emplace(table_.strings[code], code);
    return code;
  }

  const KeyPacker& packer_;
  Symbolizer& symbolizer_;
  Table table_;                    // Its strings never move.
  std::vector<KnownCodes> known_;  // By key.
  size_t lookups_ = 0;
  absl::flat_hash_map<const Object*, Symbolizer::Handle> handles_;
  absl::flat_hash_map<absl::string_view, Code> shared_codes_;
  StringPool frame_texts_;
  absl::flat_hash_map<uint64_t, absl::string_view> frame_names_;  // By location.
  std::string stack_text_;
};

void NameRows(const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog, Symbolizer& symbolizer,
              absl::FunctionRef<void(Table&)> take, const Stacks& stacks) {
  // Whoever takes a table visits all its strings, so a table has enough rows to be worth that.
  constexpr size_t kLeastRowsAtOnce = 8192, kStringsPerRow = 8;
  Namer namer(packer, symbolizer);
  for (size_t first = 0, strings = 0; first < rows.size();) {
    const size_t count = std::min(kLeastRowsAtOnce + strings / kStringsPerRow, rows.size() - first);
    Table& table = namer.Name(count, catalog, stacks, [&](size_t row) { return rows.key(first + row); });
    table.measures.clear();
    table.measures.reserve(count);
    for (const size_t end = first + count; first < end; ++first) table.measures.push_back(rows.measures(first));
    strings = table.strings.size();
    take(table);
  }
}

SampleNamer::SampleNamer(const KeyPacker& packer, Symbolizer& symbolizer) : packer_(packer), symbolizer_(symbolizer) {}
SampleNamer::~SampleNamer() = default;

Table& SampleNamer::Name(std::span<const uint64_t> packed, const Catalog::Snapshot& catalog, const Stacks& stacks) {
  constexpr size_t kMaxRemembered = 400'000;
  has_continued_ = namer_ != nullptr && namer_->lookups() < kMaxRemembered && Extends(catalog, catalog_);
  if (!has_continued_) namer_ = std::make_unique<Namer>(packer_, symbolizer_);
  catalog_ = catalog;
  const size_t words = packer_.words();
  return namer_->Name(packed.size() / words, catalog, stacks, [&](size_t row) { return &packed[row * words]; });
}

}  // namespace memd
