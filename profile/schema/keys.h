// What samples can be grouped and filtered by. To add a key, add one entry to the table in keys.cc.

#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/bits.h"
#include "decoders/sample_batch.h"

namespace memd {

// A key's value in a table: one of these two, an index into the table's strings for a name, or else the value itself.
using Code = int64_t;
inline constexpr Code kUnknownCode = -1;
inline constexpr Code kFoldedCode = -2;  // The value was not kept.

inline constexpr absl::string_view kUnknownText = "unknown";
inline constexpr absl::string_view kFoldedText = "other";

// How the pipeline packs a place in a mapped object into one word. All ones in either part is unknown.
namespace location {
inline constexpr BitField kOffset{0, 40};
inline constexpr BitField kObject{40, 24};
}  // namespace location

struct Key {
  enum class Kind : uint8_t {
    // Few values, fixed in advance.
    kChoice,
    kEvents,
    kLatencyRange,
    // Numbers, by how they print.
    kNumber,
    kAddress,
    kTime,
    // Names, by what they are made from.
    kObjectName,  // An object's id, like the next four.
    kPod,
    kContainer,
    kMemoryKind,
    kBinary,
    kSymbol,  // A location, like the next.
    kLocation,
    kStack,  // A number that stands for many locations.
    // These are memctl's alone.
    kDebugInfo,  // A location and its binary.
    kHost,
  };

  absl::string_view name;
  Kind kind;
  // Where the pipeline finds the value. Outside kChoice, all ones is unknown.
  Column column;
  BitField field;
  absl::string_view help;
  // For kChoice by value, for kEvents by bit.
  std::span<const absl::string_view> values = {};

  bool is_class() const { return kind <= Kind::kLatencyRange; }
  bool is_name() const { return kind >= Kind::kObjectName; }
  bool is_of_lines() const { return column >= Column::kLine && column <= Column::kLinePlace; }
  bool is_counted() const { return kind < Kind::kDebugInfo; }

  Code unknown_code() const { return kind == Kind::kChoice ? 0 : kUnknownCode; }  // Not for `op`.

  // The next four are for keys other than names. Parse() gives a single bit for kEvents.
  Code CodeOf(uint64_t column_value) const {
    const uint64_t value = field.Get(column_value);
    if (kind != Kind::kChoice && value == LowBits(field.bits)) return kUnknownCode;
    return static_cast<Code>(kind == Kind::kAddress ? value << field.shift : value);
  }
  Code MaxCode() const;
  void Print(Code code, std::string& out) const;
  // The same for keys that are neither classes nor names. Returns the end of what it wrote.
  static constexpr size_t kMaxNumberChars = 24;
  char* PrintNumber(Code code, char* out) const;
  absl::StatusOr<Code> Parse(absl::string_view text) const;
};

// The text that stands for a name's two reserved codes.
inline absl::string_view ReservedText(Code code) { return code == kFoldedCode ? kFoldedText : kUnknownText; }

using KeyList = std::vector<const Key*>;

std::span<const Key> AllKeys();

// Ignores case and surrounding spaces. The error suggests what was meant.
absl::StatusOr<const Key*> FindKey(absl::string_view name);

// By its exact name.
const Key* KeyOrNull(absl::string_view name);

// For names that the program itself spells, such as "comm,pid". Aborts on a wrong one.
KeyList Keys(absl::string_view names);
const Key* KeyNamed(absl::string_view name);

// The keys that one of kind kDebugInfo is looked up from.
KeyList InputsOf(const Key* key);

bool Contains(const KeyList& keys, const Key* key);
std::string JoinNames(const KeyList& keys, absl::string_view separator);

// Keys without their order.
class KeySet {
 public:
  static constexpr size_t kCapacity = 128;

  KeySet() = default;
  explicit KeySet(const KeyList& keys) {
    for (const Key* key : keys) Add(key);
  }

  void Add(const Key* key) { bits_.set(key - AllKeys().data()); }
  bool Has(const Key* key) const { return bits_[key - AllKeys().data()]; }
  bool HasAll(KeySet other) const { return CountCommon(other) == other.bits_.count(); }
  size_t CountCommon(KeySet other) const { return (bits_ & other.bits_).count(); }
  KeyList List() const;

 private:
  std::bitset<kCapacity> bits_;
};

}  // namespace memd
