// The commands of memctl. Each declares its name, help and flags here, along with the function that runs it.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/app/flags.h"
#include "client/debug/debug_backend.h"
#include "client/render/console.h"

namespace memd {

// The heading that a command is listed under in `memctl --help`.
enum class Job : uint8_t { kFind, kLookCloser, kExport, kOperate };

struct CommandName {
  Job job;
  std::string name;
  std::string summary;  // One line of at most 66 characters, so that the list fits 80 columns.
};

// For a command that asks more than one question, so that a recording from a pipe has to be kept.
inline constexpr Needs kSeveralPasses{.rereads = true};

class CommandTable {
 public:
  // Runs a command whose flags have been parsed, and returns its exit status.
  using Action = std::function<absl::StatusOr<int>()>;
  // The same for a command that reads samples, once its daemon, fleet or file is open.
  using Read = std::function<absl::Status(const Question&, DebugBackend&, Console&)>;
  using ReadWithExitStatus = std::function<absl::StatusOr<int>(const Question&, DebugBackend&, Console&)>;

  struct Reader {
    CLI::App& command;
    QuestionFlags& question;
    const BackendOptions& where;
  };
  struct Entry {
    Job job;
    CLI::App* command;
    Action action;
  };

  // `arguments` are those that `app` will parse. `app` and `console` must outlive it.
  CommandTable(CLI::App& app, std::vector<std::string> arguments, Console& console)
      : app_(app), arguments_(std::move(arguments)), console_(console) {}

  // A variable for flags, which lives as long as the table does.
  template <typename Flags>
  Flags& New() {
    return *static_cast<Flags*>(flags_.emplace_back(std::make_shared<Flags>()).get());
  }

  // A command with no flags so far.
  CLI::App& Add(const CommandName& name, Action action);
  // A command that reads samples: it has -i, --target and the flags that go with them.
  Reader AddReader(const CommandName& name, Needs needs, Read read);
  Reader AddReaderWithExitStatus(const CommandName& name, Needs needs, ReadWithExitStatus read);
  // A reader that also has times, filters and --format. `default_range` tells the help what a daemon is asked for.
  Reader AddView(const CommandName& name, Needs needs, Read read, const std::string& default_range = "the last 5m",
                 const std::vector<std::string>& more_formats = {});

  Console& console() { return console_; }
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  CLI::App& app_;
  const std::vector<std::string> arguments_;
  Console& console_;
  std::vector<std::shared_ptr<void>> flags_;
  std::vector<Entry> entries_;
};

inline absl::StatusOr<int> ExitStatusOf(const absl::Status& status) {
  return status.ok() ? absl::StatusOr<int>(0) : status;
}

}  // namespace memd
