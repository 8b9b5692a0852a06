// The flags and help of `run`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareRun(CommandTable& table);

}  // namespace memd
