#include "profile/window/window.h"

#include <algorithm>
#include <tuple>

#include "base/status_macros.h"
#include "profile/schema/abilities.h"
#include "profile/table/packed_table.h"

namespace memd {
bool Window::Contains(const Window& other) const {
  return other.length_seconds <= length_seconds && other.BoundOf(length_seconds) == BoundOf(length_seconds) &&
         other.first_sequence >= first_sequence && other.last_sequence <= last_sequence;
}

size_t Window::packed_bytes() const {
  size_t bytes = 0;
  for (const StoredTable& table : tables) bytes += table.bytes;
  return bytes;
}

const StoredTable* Window::TableFor(const KeyList& keys) const {
  const bool is_about_lines = std::ranges::any_of(keys, &Key::is_of_lines);
  const bool is_about_stacks = AsksForStacks(keys);
  const auto merit = [&, wanted = KeySet(keys)](const StoredTable& table) {
    // The table of lines also counts samples outside the watched lines as kept, so it is not ranked by that count.
    const bool is_for_lines = table.Is(Role::Kind::kLines);
    // The table of stacks may hold other samples than the rest, and so answers only questions about them.
    const bool may_answer = (is_about_lines || !is_for_lines) && (is_about_stacks || !table.Is(Role::Kind::kStacks));
    return std::tuple(may_answer, table.keys.CountCommon(wanted), is_for_lines, table.kept_samples);
  };
  return tables.empty() ? nullptr : &*std::ranges::max_element(tables, {}, merit);
}

absl::StatusOr<std::string> Window::ReadPacked(const StoredTable& table) const {
  return ReadExactly(*body, table.offset, table.bytes);
}

absl::StatusOr<Table*> Window::Unpack(const StoredTable* table, const KeyList& keys, TableParser& parser) const {
  std::string bytes;
  if (table != nullptr) {
    ASSIGN_OR_RETURN(const std::string packed, ReadPacked(*table));
    ASSIGN_OR_RETURN(bytes, DecompressTable(packed));
  }
  ASSIGN_OR_RETURN(Table* const rows, parser.Parse(bytes, KeySet(keys)));
  for (const Key* key : keys) {
    if (!memd::Contains(rows->keys, key))
      rows->AddColumn(key, CanTell(SourceOrEmpty().abilities(), key) ? kFoldedCode : key->unknown_code());
  }
  return rows;
}

absl::StatusOr<Table> Window::Unpack(const KeyList& keys) const {
  TableParser parser;
  ASSIGN_OR_RETURN(Table* const rows, Unpack(TableFor(keys), keys, parser));
  return std::move(*rows);
}

}  // namespace memd
