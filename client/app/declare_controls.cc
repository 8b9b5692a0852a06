#include "client/app/declare_controls.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/commands/control.h"
#include "client/doctor/doctor.h"

namespace memd {
namespace {

// A command for the admin socket of this host's daemon.
CLI::App& AddControl(CommandTable& table, const CommandName& name,
                     std::function<absl::StatusOr<int>(DaemonClient&)> run) {
  auto& targets = table.New<std::vector<std::string>>();
  CLI::App& command = table.Add(name, [&targets, run = std::move(run)]() -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const std::unique_ptr<DaemonClient> daemon, OpenAdmin(targets));
    return run(*daemon);
  });
  AddTarget(command, targets, absl::StrCat("The daemon (default: ", DefaultTarget(kAdminSocket), ")"));
  return command;
}

}  // namespace

void DeclareControls(CommandTable& table) {
  auto& checks = table.New<DoctorOptions>();
  CLI::App& doctor = AddControl(
      table, {Job::kOperate, "doctor", "Check what this host can sample, and say how to get more"},
      [&table, &checks](DaemonClient& daemon) { return ExitStatusOf(Doctor(checks, daemon, table.console())); });
  doctor.add_flag("--self-test", checks.self_test,
                  "Also run known workloads, to check the source's answers and measure its cost; pauses the daemon");
  AddFormat(doctor, checks.format);

  auto& pausing = table.New<PauseOptions>();
  CLI::App& pause =
      AddControl(table, {Job::kOperate, "pause", "Stop sampling for a while, so that perf can have the PMU"},
                 [&table, &pausing](DaemonClient& daemon) { return Pause(pausing, daemon, table.console()); });
  const auto set_pause = [&pausing](absl::Duration length) { pausing.length = length; };
  AddLength(pause, "--for", set_pause, "How long to pause, up to 24h; 0 ends a pause");
  pause
      .add_option("command", pausing.command,
                  "Pause while this command runs. It goes after --, as in: memctl pause -- perf mem record -a sleep 5")
      ->type_name("");

  auto& boosting = table.New<BoostOptions>();
  CLI::App& boost = AddControl(
      table, {Job::kOperate, "boost", "Sample faster for a while"},
      [&table, &boosting](DaemonClient& daemon) { return ExitStatusOf(Boost(boosting, daemon, table.console())); });
  const auto set_boost = [&boosting](absl::Duration length) { boosting.length = length; };
  AddLength(boost, "--for", set_boost, "How long to boost, up to 1h; 0 ends a boost (default: 30s)");
  boost.add_option("--factor", boosting.factor, "How many times faster, up to 100 (default: 10)")
      ->type_name("N")
      ->transform(Number());
}

}  // namespace memd
