#include "client/app/declare_layout.h"

#include <functional>
#include <string>

#include "client/commands/layout.h"

namespace memd {

void DeclareLayout(CommandTable& table) {
  auto& type = table.New<std::string>();
  table
      .AddView({Job::kLookCloser, "layout", "Show what each member of a struct costs, and a better order"},
               kSeveralPasses, std::bind_front(Layout, std::cref(type)))
      .command.add_option("type", type, "A struct or class, as `memctl report --sort type` names it")
      ->type_name("")
      ->required();
}

}  // namespace memd
