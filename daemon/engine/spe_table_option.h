// --spe-table, which memd and memctl both take.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/command_line.h"
#include "decoders/spe/classify.h"

namespace memd {

inline CLI::Option* AddSpeTableOption(CLI::App& app, std::optional<spe::SourceTable>& table) {
  const std::vector<std::string> names(std::begin(spe::kSourceTableNames), std::end(spe::kSourceTableNames));
  const auto set = [&table](const std::string& name) { table = spe::SourceTableNamed(name); };
  return app
      .add_option_function<std::string>("--spe-table", set,
                                        "Data source codes of an unknown Arm core: " + absl::StrJoin(names, ", "))
      ->type_name("NAME")
      ->transform(OneOf(names));
}

}  // namespace memd
