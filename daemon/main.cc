#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>

#include "absl/synchronization/mutex.h"
#include "base/printable.h"
#include "daemon/daemon.h"
#include "daemon/kernel/memory.h"

int main(int argc, char** argv) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // Debian's Abseil has it on, at great cost.
  memd::LimitAllocator();
  spdlog::set_default_logger(spdlog::stderr_color_mt("memd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S %^%l%$: %v");

  const absl::StatusOr<memd::Config> config = memd::ParseConfig(argc, argv);
  if (config.ok() && !config->text.empty()) return std::fputs(config->text.c_str(), stdout) < 0 ? 1 : 0;
  const absl::Status status = config.ok() ? memd::RunDaemon(*config) : config.status();
  if (status.ok()) return 0;
  std::fprintf(stderr, "memd: %s\n", memd::Printable(status.message()).c_str());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
