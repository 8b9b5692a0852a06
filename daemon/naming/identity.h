// Whether an open file is the one that is wanted.

#pragma once

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "decoders/perf/side_band.h"

namespace memd {

bool SameBuildId(std::string recorded, std::string actual);
bool HasBuildId(const Fd& file, const std::string& recorded);
bool HasInode(const Fd& file, const perf::FileId& id);
// Never 0, and different once the file has been written to. Renaming or deleting it changes nothing.
uint64_t StampOf(const Fd& file);
// Of the whole file, as .gnu_debuglink has it.
bool HasChecksum(const Fd& file, uint32_t crc);

}  // namespace memd
