// Finds the very binary that ran, and keeps its symbols for a while.

#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "daemon/host/catalog.h"
#include "daemon/kernel/opener.h"
#include "daemon/symbols/symbol_table.h"

namespace memd {

// Belongs to one thread, which it may keep waiting for a disk.
class Symbolizer {
 public:
  struct Options {
    // Whether pids are those of this machine, now.
    bool live = false;
    // A directory that mirrors the recorded machine's files. One there needs no identity unless a build id was
    // recorded.
    std::string symfs;
    size_t max_bytes = ~size_t{0};
  };

  Symbolizer(Opener& opener, Options options) : opener_(opener), options_(std::move(options)) {}

  // Empty unless a file can be shown to be the one that was mapped.
  std::shared_ptr<const SymbolTable> SymbolsOf(const Object& object);

 private:
  struct Entry {
    std::string identity;
    std::shared_ptr<const SymbolTable> symbols;

    size_t bytes() const { return sizeof(Entry) + sizeof(SymbolTable) + identity.size() + symbols->bytes(); }
  };

  SymbolTable Load(const Object& object);

  Opener& opener_;
  const Options options_;
  std::list<Entry> entries_;  // Most recently used first.
  absl::flat_hash_map<absl::string_view, std::list<Entry>::iterator> by_identity_;
  size_t bytes_ = 0;
};

}  // namespace memd
