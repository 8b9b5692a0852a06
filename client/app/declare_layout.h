// The flags and help of `layout`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareLayout(CommandTable& table);

}  // namespace memd
