// The flags and help of `collect`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareCollect(CommandTable& table);

}  // namespace memd
