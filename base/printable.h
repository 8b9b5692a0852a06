// Names come from untrusted processes. This is what keeps them text, wherever they go next.

#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace memd {

// Keeps valid UTF-8 that a terminal only displays, and writes every other byte as \xNN. Doing it twice changes nothing.
std::string Printable(absl::string_view bytes);
void MakePrintable(std::string& bytes);

}  // namespace memd
