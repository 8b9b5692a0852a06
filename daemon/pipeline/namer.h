// Turns a tally's ids and offsets into names, once for each distinct one and away from the path of a sample.

#pragma once

#include <cstdint>
#include <span>

#include "daemon/host/catalog.h"
#include "daemon/pipeline/key_packer.h"
#include "daemon/symbols/symbolizer.h"
#include "profile/row_table.h"
#include "proto/window.pb.h"

namespace memd {

// Rows that now have the same names are left for the reader to add up.
v1::Table NameRows(const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                   Symbolizer& symbolizer);

// The same for `count` of them from `first` on.
v1::Table NameRows(const RowTable& rows, size_t first, size_t count, const KeyPacker& packer,
                   const Catalog::Snapshot& catalog, Symbolizer& symbolizer);

// A row for each sample, without measures.
v1::Table NameSamples(std::span<const uint64_t> packed, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                      Symbolizer& symbolizer);

}  // namespace memd
