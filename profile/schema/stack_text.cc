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

std::string Demangled(const Key& key, const std::string& name, bool with_parameters) {
  if (key.kind == Key::Kind::kSymbol) return Demangle(name, with_parameters);
  if (key.kind != Key::Kind::kStack) return name;
  std::string stack;
  for (const absl::string_view frame : FramesOf(name))
    AppendFrame(Demangle(std::string(frame), with_parameters), stack);
  return stack;
}

}  // namespace memd
