#include "client/commands/keys.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/render/page.h"
#include "profile/query/window_query.h"
#include "profile/schema/keys.h"

namespace memd {

absl::Status ListKeys(Console& console) {
  constexpr size_t kNameWidth = 20;
  for (const Key& key : AllKeys()) {
    Page page;
    page.Text(absl::StrCat(key.help, WindowsCanAnswer(&key) ? "" : " (*)"), kNameWidth);
    std::vector<absl::string_view> values(key.values.begin(), key.values.end());
    std::erase(values, "");
    if (!values.empty()) page.Text(absl::StrJoin(values, " "), kNameWidth + 2);
    std::string name(key.name);
    for (const Line& line : LayOut(page, std::max(console.table_width().value_or(~size_t{0}), 3 * kNameWidth))) {
      console.Write(absl::StrFormat("%-*s%s\n", kNameWidth, std::exchange(name, ""), TextOf(line).substr(kNameWidth)));
    }
  }
  console.Write(
      "\n(*) Only perf.data files and `memctl samples` have this key.\n"
      "A daemon keeps all the others, in any combination.\n");
  return absl::OkStatus();
}

}  // namespace memd
