// The flags and help of `samples` and `snapshot`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareExports(CommandTable& table);

}  // namespace memd
