// Turns a tally's ids and offsets into names, once for each distinct one and away from the path of a sample.

#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "daemon/host/catalog.h"
#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/counted_table.h"
#include "daemon/pipeline/key_packer.h"
#include "daemon/pipeline/stack_pool.h"
#include "profile/table/table.h"

namespace memd {

class Namer;

// Names one counted table after another, all with the same keys. Much the same code runs in each, so it remembers names
// from one to the next.
class RowNamer {
 public:
  struct Options {
    // For the names that it remembers. Beyond it, it starts afresh with the next table.
    size_t max_bytes = size_t{16} << 20;
    // As for a recording. On a running host, symbols may turn up later, and code may change under the same name.
    bool names_are_final = true;
  };

  // Both must outlive it.
  RowNamer(const KeyPacker& packer, Symbolizer& symbolizer, Options options);
  RowNamer(RowNamer&&) noexcept;
  ~RowNamer();

  // Gives `take` the rows a few thousand at a time, since named rows take far more room than counted ones. Each time it
  // is the same table, with other rows and perhaps more strings. Rows that now have the same names are left for `take`
  // to add up. `stacks` are those of the rows' tally.
  void Name(const CountedTable& rows, const Catalog::Snapshot& catalog, const Stacks& stacks,
            absl::FunctionRef<void(Table&)> take);

 private:
  const KeyPacker& packer_;
  Symbolizer& symbolizer_;
  const Options options_;
  std::unique_ptr<Namer> namer_;
};

// For a table that comes alone.
inline void NameRows(const CountedTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                     Symbolizer& symbolizer, absl::FunctionRef<void(Table&)> take) {
  RowNamer(packer, symbolizer, {}).Name(rows, catalog, {}, take);
}

// Makes tables that have a row for each sample, and no measures. Small ones stay in the cache, so it remembers names
// from one to the next.
class SampleNamer {
 public:
  // Both must outlive it.
  SampleNamer(const KeyPacker& packer, Symbolizer& symbolizer);
  ~SampleNamer();

  // Valid until the next call.
  Table& Name(std::span<const uint64_t> packed, const Catalog::Snapshot& catalog, const Stacks& stacks = {});
  // Whether that is the table of the call before, with other rows and perhaps more strings.
  bool has_continued() const { return has_continued_; }

 private:
  const KeyPacker& packer_;
  Symbolizer& symbolizer_;
  std::unique_ptr<Namer> namer_;
  bool has_continued_ = false;
};

}  // namespace memd
