// The flags and help of `top`, `report`, `watch`, `status` and `keys`.

#pragma once

#include "client/app/command_table.h"

namespace memd {

void DeclareBrowsing(CommandTable& table);

}  // namespace memd
