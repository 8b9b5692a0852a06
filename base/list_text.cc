#include "base/list_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace memd {

std::string ListText(const std::vector<std::string>& names, size_t most) {
  if (names.size() <= 1) return absl::StrJoin(names, "");
  const size_t listed = names.size() > most ? most : names.size() - 1;
  return absl::StrCat(absl::StrJoin(names.begin(), names.begin() + static_cast<ptrdiff_t>(listed), ", "), " and ",
                      names.size() > most ? absl::StrCat(names.size() - most, " more") : names.back());
}

}  // namespace memd
