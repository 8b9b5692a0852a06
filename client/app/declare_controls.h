// The flags and help of the commands that act on this host: `doctor`, `pause` and `boost`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareControls(CommandTable& table);

}  // namespace memd
