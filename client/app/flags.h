// The flags that mean the same in several commands. Each function adds some to a command, and ties them to a variable.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/command_line.h"
#include "client/app/query_flags.h"
#include "client/backends/open.h"
#include "client/commands/question.h"
#include "client/render/format.h"

namespace memd {

// What a command that prints rows was asked.
struct QuestionFlags {
  absl::StatusOr<Question> ToQuestion(absl::Time now) const;

  QueryFlags query;
  std::optional<uint32_t> limit;
  // Without --limit, a table for people has this many rows. Programs get them all.
  uint32_t table_limit = 0;
  Format format = Format::kTable;
};

// A flag that takes a length of time, such as 30s.
CLI::Option* AddLength(CLI::App& command, const std::string& name, std::function<void(absl::Duration)> set,
                       const std::string& help);

CLI::Option* AddTarget(CLI::App& command, std::vector<std::string>& targets, const std::string& help);
// --targets, --timeout and those of TLS. Returns --targets.
CLI::Option* AddOtherHosts(CLI::App& command, DaemonAddresses& daemons);
// A file or any number of daemons. `socket` is that of the default daemon.
void AddBackend(CLI::App& command, BackendOptions& where, absl::string_view socket);

void AddTimes(CLI::App& command, QueryFlags& query, const std::string& default_range);
void AddFilters(CLI::App& command, QueryFlags& query);
void AddKeys(CLI::App& command, QueryFlags& query, const std::string& name, const std::string& help);
void AddLimit(CLI::App& command, std::optional<uint32_t>& limit, const std::string& default_limit);
// --limit, for a command whose table has `table_limit` of `what` by default.
void AddTableLimit(CLI::App& command, QuestionFlags& question, uint32_t table_limit, const std::string& what = "");
// Table, CSV and JSON, and any that `more` names.
void AddFormat(CLI::App& command, Format& format, const std::vector<std::string>& more = {});

}  // namespace memd
