#include "client/open.h"

#include <sys/resource.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/fleet/targets.h"
#include "client/time_text.h"
#include "daemon/engine/engine.h"

namespace memd {
namespace {

// One host that hangs must not keep the others' answers from the user.
constexpr absl::Duration kFleetTimeout = absl::Seconds(15);

absl::StatusOr<std::vector<Fleet::Host>> OpenDaemons(const Options& options, Needs needs) {
  ASSIGN_OR_RETURN(std::vector<std::string> targets, ReadTargets(options.targets, options.target_files));
  if (targets.empty()) targets.push_back(DefaultTarget(needs.socket));
  Options used = options;
  const bool is_local = std::ranges::all_of(targets, IsUnixTarget);
  if (is_local) used.tls = {};
  ASSIGN_OR_RETURN(const DaemonClient::Options client,
                   ClientOptions(used, targets.size() == 1 ? needs.timeout : std::min(needs.timeout, kFleetTimeout)));
  if (!is_local && client.tls == nullptr) return NeedsTls();
  std::vector<Fleet::Host> hosts;
  for (const std::string& each : targets)
    hosts.push_back({Printable(each), std::make_unique<DaemonClient>(each, client)});
  return hosts;
}

}  // namespace

std::string DefaultTarget(absl::string_view socket) { return absl::StrCat("unix:", kDefaultRunDir, "/", socket); }

absl::StatusOr<DaemonClient::Options> ClientOptions(const Options& options, absl::Duration default_timeout) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  const absl::StatusOr<absl::Duration> timeout =
      options.timeout.empty() ? default_timeout : ParseLength(options.timeout);
  if (!timeout.ok()) return absl::InvalidArgumentError(absl::StrCat("--timeout: ", timeout.status().message()));
  if (!options.tls.complete()) return DaemonClient::Options{*timeout};
  ASSIGN_OR_RETURN(const absl::Time expiry, options.tls.Expiry());
  if (expiry < absl::Now())
    return absl::FailedPreconditionError(
        absl::StrCat("--tls-cert ", options.tls.certificate, " has expired; renew it"));
  return DaemonClient::Options{*timeout, ClientTls(options.tls)};
}

absl::StatusOr<std::unique_ptr<Fleet>> Open(const Options& options, Needs needs, Console& console) {
  if (options.input.empty()) {
    ASSIGN_OR_RETURN(std::vector<Fleet::Host> hosts, OpenDaemons(options, needs));
    return std::make_unique<Fleet>(std::move(hosts));
  }
  // A file's host is asked for before its rows are.
  const auto has_host = [](const std::string& text) { return absl::StrContains(absl::AsciiStrToLower(text), "host"); };
  const bool rereads = needs.rereads || options.format == Format::kHtml ||
                       std::ranges::any_of(options.keys, has_host) || std::ranges::any_of(options.filters, has_host);
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> file,
                   OpenFile({options.input, options.symfs, options.spe_table,
                             std::bind_front(&Console::ShowProgress, &console), rereads}));
  std::vector<Fleet::Host> hosts;
  hosts.push_back({Printable(options.input), std::move(file)});
  return std::make_unique<Fleet>(std::move(hosts));
}

absl::StatusOr<std::unique_ptr<Fleet>> OpenSide(Options options, const std::string& name, Console& console) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const bool is_host = options.tls.complete() && name != "-" && !absl::StrContains(name, '/');
  const bool is_daemon =
      fs::exists(name, ignored) ? fs::is_socket(name, ignored) : is_host || absl::StrContains(name, ':');
  options.input = is_daemon ? "" : name;
  options.targets = {name};
  options.target_files.clear();
  return Open(options, {.rereads = true}, console);
}

absl::StatusOr<std::unique_ptr<DaemonClient>> OpenAdmin(const Options& options) {
  ASSIGN_OR_RETURN(const std::string target,
                   ParseTarget(options.targets.empty() ? DefaultTarget(kAdminSocket) : options.targets[0]));
  if (options.targets.size() > 1 || !IsUnixTarget(target))
    return absl::InvalidArgumentError("this works on one host, through its admin.sock; run it there");
  return std::make_unique<DaemonClient>(target);
}

}  // namespace memd
