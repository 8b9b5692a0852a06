#include "client/commands/keys.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "profile/schema/keys.h"
#include "profile/window/roles.h"

namespace memd {

absl::Status ListKeys(Console& console) {
  constexpr int kNameWidth = 22;
  constexpr size_t kValuesWidth = 76;
  for (const Key& key : AllKeys()) {
    const bool in_daemon = !key.is_counted() || CheckKept({&key}).ok();
    console.Write(absl::StrFormat("%-*s%s%s\n", kNameWidth, key.name, key.help, in_daemon ? "" : " (*)"));
    std::string values;
    const auto write_values = [&] {
      console.Write(absl::StrFormat("%*s%s\n", kNameWidth + 1, "", std::exchange(values, "")));
    };
    for (const absl::string_view value : key.values) {
      if (values.size() + value.size() >= kValuesWidth) write_values();
      if (!value.empty()) absl::StrAppend(&values, " ", value);
    }
    if (!values.empty()) write_values();
  }
  console.Write("\n(*) For files and `memctl samples`. A daemon keeps all the others, in any combination.\n");
  console.Write("\nmemctl looks up srcline and inlined from code,binary, and type and field from data,binary_daddr.\n");
  return absl::OkStatus();
}

}  // namespace memd
