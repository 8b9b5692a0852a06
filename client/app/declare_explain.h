// The flags of `memctl explain`.

#pragma once

#include <string>
#include <vector>

#include "client/app/command_table.h"

namespace memd {

void DeclareExplain(CommandTable& table);

// --limit, --format and --fail-on, which `run` has too.
void AddFindingFlags(CLI::App& command, QuestionFlags& question, std::vector<std::string>& fail_on);

}  // namespace memd
