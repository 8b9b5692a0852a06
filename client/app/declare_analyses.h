// The flags and help of the analyses: `sharing`, `latency`, `tlb`, `numa`, `annotate`, `hazards` and `diff`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareAnalyses(CommandTable& table);

}  // namespace memd
