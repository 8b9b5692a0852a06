#include "client/app/declare_exports.h"

#include <functional>
#include <string>

#include "client/commands/samples.h"
#include "client/commands/snapshot.h"

namespace memd {

void DeclareExports(CommandTable& table) {
  const CommandTable::Reader samples = table.AddView({Job::kExport, "samples", "Print each sample, in time order"},
                                                     {kAdminSocket}, Samples, "from now on");
  AddKeys(samples.command, samples.question.query, "-F,--fields,--sort", "The keys to print");
  AddLimit(samples.command, samples.question.limit, "all");

  auto& output = table.New<std::string>();
  const auto [command, question, where] =
      table.AddReader({Job::kExport, "snapshot", "Save a time range to a file that any command opens with -i"}, {},
                      std::bind_front(Snapshot, std::cref(output)));
  AddTimes(command, question.query, "the last 5m");
  command.add_option("-o,--output", output, "The file, or - for standard output")->type_name("FILE")->required();
}

}  // namespace memd
