// Turns a tally's ids and offsets into names, once for each distinct one and away from the path of a sample.

#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "daemon/host/catalog.h"
#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/key_packer.h"
#include "daemon/pipeline/stack_pool.h"
#include "profile/table/row_table.h"
#include "profile/table/table.h"

namespace memd {

// Gives `take` the rows a few thousand at a time, since named rows take far more room than counted ones. Rows that now
// have the same names are left for it to add up. `stacks` are those of the rows' tally.
void NameRows(const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog, Symbolizer& symbolizer,
              absl::FunctionRef<void(Table&)> take, const Stacks& stacks = {});

class Namer;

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
  Catalog::Snapshot catalog_;
  std::unique_ptr<Namer> namer_;
  bool has_continued_ = false;
};

}  // namespace memd
