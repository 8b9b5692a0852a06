// Multiplies a few recorded seconds: into a week of history, or into many hosts.

#include <CLI/CLI.hpp>
#include <iostream>
#include <list>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/command_line.h"
#include "base/listener.h"
#include "daemon/history/retention.h"
#include "daemon/kernel/privileges.h"
#include "daemon/sampling_threads.h"
#include "daemon/serve/mutual_tls.h"
#include "daemon/serve/server.h"

namespace memd {
namespace {

constexpr uint64_t kMemoryBudget = 128 << 20, kDiskBudget = 1 << 30;

// It is numbered by its time, so that each window contains the shorter ones within it.
Window MovedTo(Window window, int64_t start) {
  window.coverage = Coverage({start, start + window.length_seconds});
  window.first_sequence = start;
  window.last_sequence = start + window.length_seconds - 1;
  window.parts = window.length_seconds;
  window.timeline = 0;
  window.replay.Clear();
  return window;
}

// Windows of each tier, as Retention makes them of the seconds in `state_dir`.
std::vector<WindowPtr> Specimens(const std::string& state_dir, const std::string& scratch_dir) {
  std::vector<WindowPtr> seconds = Archive::Open(state_dir, kDiskBudget).value()->Load().windows;
  std::erase_if(seconds, [](const WindowPtr& window) { return window->length_seconds != 1 || window->late; });
  seconds = {seconds.begin() + 2, seconds.end() - 1};  // The others are not whole.
  History history;
  const Clock clock;
  Retention retention(history, Archive::Open(scratch_dir, kDiskBudget).value(), MemoryShares(kMemoryBudget).history,
                      clock);
  for (int64_t second = 0; second < kTiers.back().length_seconds + 10; ++second) {
    history.Append(MovedTo(*seconds.at(second % seconds.size()), second));
    retention.Work();
  }
  return history.All();
}

// Up to `seconds` of each tier, until now.
std::vector<WindowPtr> Past(const std::vector<WindowPtr>& specimens, int64_t seconds) {
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  std::vector<WindowPtr> windows;
  for (const Tier& tier : kTiers) {
    const int64_t length = tier.length_seconds;
    std::vector<WindowPtr> kinds = specimens;
    std::erase_if(kinds, [&](const WindowPtr& window) { return window->length_seconds != length; });
    for (int64_t count = std::min<int64_t>(seconds / length, static_cast<int64_t>(tier.windows) - 1); count > 0;
         --count)
      windows.push_back(
          std::make_shared<Window>(MovedTo(*kinds[count % kinds.size()], (now / length - count) * length)));
  }
  return windows;
}

void WriteWeek(const std::vector<WindowPtr>& specimens, const std::string& state_dir) {
  const std::unique_ptr<Archive> archive = Archive::Open(state_dir, kDiskBudget).value();
  archive->Load();
  for (const WindowPtr& window : Past(specimens, 7 * 86'400L)) archive->Write(*window).value();
}

struct Host {
  Host(const Clock& clock, const std::string& name, const std::vector<WindowPtr>& windows)
      : served{clock, clock.Now(), kMemoryBudget, History(), SampleTap(0)} {
    auto source = std::make_shared<v1::Source>(*windows.back()->source);
    source->set_host(name);
    std::array<std::vector<WindowPtr>, 2> by_length;
    for (const WindowPtr& window : windows) {
      auto own = std::make_shared<Window>(*window);
      own->source = source;
      by_length[window->length_seconds == 1 ? 0 : 1].push_back(own);
    }
    served.history.Publish(kUnknown, by_length[0], by_length[1], {.settled_sequence = kUnknown});
    served.history_id = name;
    served.health = [source] { return Health{v1::Status::STATE_FINISHED, "", *source}; };
    served.caught_up.Notify();
  }

  Served served;
  Fd listener;
  std::optional<Server> server;
};

// Prints their addresses, and serves until it is killed.
void ServeHosts(const std::vector<WindowPtr>& specimens, int count, const TlsFiles& tls) {
  constexpr uint16_t kFirstPort = 21000;
  RaiseLimits(0);
  const Clock clock;
  const std::vector<WindowPtr> windows = Past(specimens, 60);
  const auto credentials = MutualTls(tls, {});
  std::list<Host> hosts;
  std::string addresses;
  for (int i = 0; i < count; ++i) {
    Host& host = hosts.emplace_back(clock, absl::StrCat("host-", i), windows);
    const HostPort address{"127.0.0.1", static_cast<uint16_t>(kFirstPort + i)};
    host.listener = ListenOn(address, "--listen").value();
    host.server.emplace(host.listener, host.served, Server::Options{.tls = credentials, .max_connections = 50'000});
    absl::StrAppend(&addresses, address.Text(), "\n");
  }
  std::cout << addresses << std::flush;
  pause();
}

}  // namespace
}  // namespace memd

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  std::string from;
  std::string scratch;
  std::string week;
  int hosts = 0;
  memd::TlsFiles tls;
  CLI::App app;
  app.add_option("from", from, "A daemon's state directory")->required();
  app.add_option("scratch", scratch, "A new directory")->required();
  app.add_option("--week", week, "Fill this state directory");
  app.add_option("--hosts", hosts, "Serve the last minute as so many hosts, on loopback");
  memd::AddTlsOptions(app, tls, "clients'");
  CLI11_PARSE(app, argc, argv);
  const std::vector<memd::WindowPtr> specimens = memd::Specimens(from, scratch);
  if (!week.empty()) memd::WriteWeek(specimens, week);
  if (hosts > 0) memd::ServeHosts(specimens, hosts, tls);
  return 0;
}
