// Names offsets in objects, within budgets of memory and time.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/kernel/time_allowance.h"
#include "daemon/naming/finder.h"
#include "daemon/naming/symbol_table.h"

namespace memd {

// The names that have been asked for outlast the tables that they came from. So when a host's binaries do not all
// fit, their busy functions stay named, and a table is read again only for a new one.
//
// Belongs to one thread.
class Symbolizer {
 private:
  struct Entry;

 public:
  // Spares a caller that asks about an object many times the search for it. Drop it before EndRound().
  struct Handle {
    Entry* table = nullptr;
    Entry* jit = nullptr;
    Entry* ancestors_jit = nullptr;
  };

  // `finder` must outlive it.
  explicit Symbolizer(Finder& finder, size_t max_bytes = ~size_t{0});
  ~Symbolizer();

  Handle Open(const Object& object, uint32_t pid = 0);
  // The value of the key `binary`, or empty. For a running binary it has the build id, which no live record tells.
  std::string IdentityOf(const Object& object, uint32_t pid = 0);
  // Printable, mangled, and valid until the next call; empty if unknown. `pid` is that of a sample there, or 0.
  absl::string_view NameAt(Handle handle, const Object& object, uint64_t offset, uint32_t pid = 0);
  void EndRound();
  // Until the next call, it may grow by about `bytes` at most. If that is negative, it frees the tables that were used
  // least lately. The names that were looked up in them stay.
  void LimitGrowth(int64_t bytes);

  size_t bytes() const { return table_bytes_ + name_bytes_; }
  // How often it has set out to read a symbol table.
  uint64_t loads() const { return loads_; }

 private:
  using Loaded = std::optional<SymbolTable>;  // Nothing if there is no file.

  Entry& EntryOf(const std::string& identity);
  const std::string& Identify(const MappedFile& file, uint32_t pid);
  Entry& OpenJit(uint32_t pid);
  const std::string* LookUp(Entry& entry, const Object& object, uint64_t at, uint32_t pid);
  void Load(Entry& entry, const Object& object, uint32_t pid);
  void TakeLoaded();
  void DropTablesBut(const Entry* kept);
  // Reading is limited to a small share of time, after a generous start.
  bool HasTime();
  void Spend(absl::Duration since);

  Finder& finder_;
  const Clock& clock_;
  const size_t max_bytes_;
  size_t allowed_bytes_ = max_bytes_;  // Less while the process is short of memory.
  absl::flat_hash_map<std::string, std::unique_ptr<Entry>> entries_;
  size_t table_bytes_ = 0;
  size_t name_bytes_ = 0;
  uint64_t uses_ = 0;
  uint64_t loads_ = 0;
  TimeAllowance allowance_;

  // Other threads read the files, so that one that hangs costs only names.
  std::vector<Entry*> loading_;
};

}  // namespace memd
