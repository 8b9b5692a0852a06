// Turns a tally's ids and offsets into names, once for each distinct one and away from the path of a sample.

#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "daemon/host/catalog.h"
#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/key_packer.h"
#include "profile/table/row_table.h"
#include "proto/window.pb.h"

namespace memd {

// Rows that now have the same names are left for the reader to add up.
v1::Table NameRows(const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                   Symbolizer& symbolizer);

// The same for `count` of them from `first` on.
v1::Table NameRows(const RowTable& rows, size_t first, size_t count, const KeyPacker& packer,
                   const Catalog::Snapshot& catalog, Symbolizer& symbolizer);

class Namer;

// Makes tables that have a row for each sample, and no measures. Small ones stay in the cache, so it remembers names
// from one to the next.
class SampleNamer {
 public:
  // Both must outlive it.
  SampleNamer(const KeyPacker& packer, Symbolizer& symbolizer);
  ~SampleNamer();

  // Valid until the next call.
  v1::Table& Name(std::span<const uint64_t> packed, const Catalog::Snapshot& catalog);
  // Whether that is the table of the call before, with other rows and perhaps more strings.
  bool has_continued() const { return has_continued_; }

 private:
  const KeyPacker& packer_;
  Symbolizer& symbolizer_;
  Catalog::Snapshot catalog_;
  std::unique_ptr<Namer> namer_;
  bool has_continued_ = false;
};

}  // namespace memd
