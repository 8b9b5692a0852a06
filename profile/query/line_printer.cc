#include "profile/query/line_printer.h"

#include <cstring>
#include <utility>

#include "base/csv.h"
#include "profile/schema/stack_text.h"
#include "profile/table/table.h"

namespace memd {
namespace {

// Short texts are copied as this many bytes, whatever their length, which takes no call and no branch.
constexpr size_t kCopyBytes = 32;
constexpr size_t kRememberedNumbers = 1024;
static_assert(kCopyBytes > Key::kMaxNumberChars);

}  // namespace

LinePrinter::LinePrinter(const Table& table, const KeyList& keys, Options options)
    : table_(table), options_(options), line_(kCopyBytes * (keys.size() + 1)) {
  for (const Key* key : keys) {
    Column& column = columns_.emplace_back(Column{key});
    if (key->kind == Key::Kind::kChoice) column.texts.resize(key->values.size() - kFoldedCode);
    if (key->kind == Key::Kind::kNumber) column.texts.resize(kRememberedNumbers);
  }
}

void LinePrinter::Reread() {
  block_start_ = ~size_t{0};
  for (Column& column : columns_) {
    column.codes = table_.ColumnOf(column.key);
    if (column.key->is_name()) column.texts.resize(table_.strings.size() - kFoldedCode);
  }
}

absl::string_view LinePrinter::Remember(const Key& key, Code code) {
  std::string value;
  if (!key.is_name() || code < 0) {
    key.Print(code, value);
  } else {
    const std::string& name = table_.strings[code];
    value = options_.demangles ? Demangled(key, name) : name;
  }
  std::string& text = texts_.emplace_back();
  text.reserve(value.size() + kCopyBytes);
  options_.as_csv ? AppendCsvCell(value, text) : void(text = value);
  text += options_.as_csv ? ',' : '\n';
  const size_t size = text.size();
  text.resize(std::max(size, kCopyBytes));
  return {text.data(), size};
}

absl::string_view LinePrinter::Print(size_t row) {
  const char separator = options_.as_csv ? ',' : '\n';
  char* out = line_.data();
  constexpr size_t kBlockRows = 64;
  const size_t start = row / kBlockRows * kBlockRows;
  const size_t width = columns_.size();
  if (std::exchange(block_start_, start) != start) {
    block_.resize(kBlockRows * width);
    const size_t rows = std::min(kBlockRows, table_.size() - start);
    for (size_t k = 0; k < width; ++k) {
      const Code* const codes = columns_[k].codes + start;
      for (size_t i = 0; i < rows; ++i) block_[i * width + k] = codes[i];
    }
  }
  const Code* codes = block_.data() + (row - start) * width;
  for (Column& column : columns_) {
    const Code code = *codes++;
    const uint64_t index = static_cast<uint64_t>(code) - kFoldedCode;
    const bool is_listed = index < column.texts.size();
    if (!is_listed && !column.key->is_class()) {
      out = column.key->PrintNumber(code, out);
      *out++ = separator;
      continue;
    }
    absl::string_view& text = is_listed ? column.texts[index] : column.sparse_texts[code];
    if (text.empty()) [[unlikely]] {
      text = Remember(*column.key, code);
    }
    if (text.size() <= kCopyBytes) [[likely]] {
      std::memcpy(out, text.data(), kCopyBytes);
    } else {
      const auto used = static_cast<size_t>(out - line_.data());
      line_.resize(std::max(line_.size(), used + text.size() + kCopyBytes * (columns_.size() + 1)));
      out = line_.data() + used;
      std::memcpy(out, text.data(), text.size());
    }
    out += text.size();
  }
  if (!columns_.empty()) out[-1] = '\n';
  return {line_.data(), static_cast<size_t>(out - line_.data())};
}

}  // namespace memd
