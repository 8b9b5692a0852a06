#include "client/backends/open.h"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/backends/targets.h"

namespace memd {
namespace {

// One host that hangs must not keep the others' answers from the user.
constexpr absl::Duration kFleetTimeout = absl::Seconds(15);
// The live view stands still while it waits for a host that is down, so it seldom tries one again.
constexpr absl::Duration kLiveRetry = absl::Seconds(30);

absl::StatusOr<std::unique_ptr<Fleet>> OpenDaemons(DaemonAddresses daemons, Needs needs) {
  ASSIGN_OR_RETURN(std::vector<std::string> targets, ReadTargets(daemons.targets, daemons.target_files));
  if (targets.empty()) targets.push_back(DefaultTarget(needs.socket));
  const bool is_local = std::ranges::all_of(targets, IsUnixTarget);
  if (is_local) daemons.tls = {};
  const absl::Duration timeout = targets.size() == 1 ? needs.timeout : std::min(needs.timeout, kFleetTimeout);
  ASSIGN_OR_RETURN(DaemonClient::Options client, ClientOptions(daemons, timeout));
  if (!is_local && client.tls == nullptr) return NeedsTls();
  if (!needs.is_live) client.now = std::chrono::steady_clock::now();
  std::vector<Fleet::Host> hosts;
  for (const std::string& each : targets)
    hosts.push_back({Printable(each), std::make_unique<DaemonClient>(each, client)});
  return std::make_unique<Fleet>(std::move(hosts), needs.is_live ? kLiveRetry : absl::InfiniteDuration());
}

}  // namespace

std::string DefaultTarget(absl::string_view socket) { return absl::StrCat("unix:", kDefaultRunDir, "/", socket); }

absl::StatusOr<DaemonClient::Options> ClientOptions(const DaemonAddresses& daemons, absl::Duration default_timeout) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  const absl::Duration timeout = daemons.timeout.value_or(default_timeout);
  if (!daemons.tls.complete()) return DaemonClient::Options{timeout};
  ASSIGN_OR_RETURN(const absl::Time expiry, daemons.tls.Expiry());
  if (expiry < absl::Now())
    return absl::FailedPreconditionError(
        absl::StrCat("--tls-cert ", daemons.tls.certificate, " has expired; renew it"));
  return DaemonClient::Options{timeout, ClientTls(daemons.tls)};
}

BackendOptions BackendNamed(const std::string& name, BackendOptions where) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const bool is_host = where.daemons.tls.complete() && name != "-" && !absl::StrContains(name, '/');
  const bool is_daemon =
      fs::exists(name, ignored) ? fs::is_socket(name, ignored) : is_host || absl::StrContains(name, ':');
  where.file.path = is_daemon ? "" : name;
  where.daemons.targets = {name};
  where.daemons.target_files.clear();
  return where;
}

absl::StatusOr<std::unique_ptr<Fleet>> Open(const BackendOptions& where, Needs needs, Console& console) {
  if (where.file.path.empty()) return OpenDaemons(where.daemons, needs);
  EngineOptions options = where.file;
  options.progress = std::bind_front(&Console::ShowProgress, &console);
  options.rereads = needs.rereads;
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> file, OpenFile(std::move(options)));
  return Fleet::OfOne(Printable(where.file.path), std::move(file));
}

absl::StatusOr<std::unique_ptr<DaemonClient>> OpenAdmin(const std::vector<std::string>& targets) {
  ASSIGN_OR_RETURN(const std::string target, ParseTarget(targets.empty() ? DefaultTarget(kAdminSocket) : targets[0]));
  if (targets.size() > 1 || !IsUnixTarget(target))
    return absl::InvalidArgumentError("this works on one host, through its admin.sock; run it there");
  return std::make_unique<DaemonClient>(target);
}

}  // namespace memd
