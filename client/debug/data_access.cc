#include "client/debug/data_access.h"

#include "absl/strings/str_cat.h"

namespace memd {

DataName DataAccess::Name() const {
  if (global) {
    const std::optional<Dwarf_Die> type = TypeOf(*global);
    return {type ? DeclaredName(*type) : "",
            absl::StrCat(NameOf(*global), paths == nullptr ? "" : SuffixOfVariable(*paths))};
  }
  DataName name = paths == nullptr ? DataName{} : NameOfObject(*paths);
  if (array != nullptr && name.field.empty()) name.field = *array + "[]";
  return name;
}

}  // namespace memd
