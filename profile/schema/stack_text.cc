#include "profile/schema/stack_text.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/demangle.h"

namespace memd {

void AppendFrame(absl::string_view function, std::string& stack) {
  if (!stack.empty()) stack.push_back(kFrameSeparator);
  stack.append(function.data(), function.size());
  if (function.find(kFrameSeparator) != absl::string_view::npos)
    std::replace(stack.end() - std::ssize(function), stack.end(), kFrameSeparator, ':');
}

std::vector<absl::string_view> FramesOf(absl::string_view stack) { return absl::StrSplit(stack, kFrameSeparator); }

std::string Demangled(const Key& key, absl::string_view name, bool with_parameters) {
  if (key.kind == Key::Kind::kSymbol) return Demangle(name, with_parameters);
  if (key.kind != Key::Kind::kStack) return std::string(name);
  std::string stack;
  stack.reserve(2 * name.size());
  std::string function;
  for (const absl::string_view frame : absl::StrSplit(name, kFrameSeparator)) {
    function.clear();
    AppendDemangled(frame, with_parameters, function);
    AppendFrame(function, stack);
  }
  return stack;
}

}  // namespace memd
