// Opens what the user asks: a file, a daemon, or many.

#pragma once

#include <memory>
#include <string>

#include "base/defaults.h"
#include "client/daemon_client.h"
#include "client/fleet/fleet.h"
#include "client/options.h"
#include "client/render/console.h"

namespace memd {

// What a command needs of whatever it asks.
struct Needs {
  absl::string_view socket = kReadSocket;
  bool rereads = false;
  absl::Duration timeout = absl::InfiniteDuration();
};

std::string DefaultTarget(absl::string_view socket);

// From --timeout and the files of TLS. It also lifts the limit on descriptors.
absl::StatusOr<DaemonClient::Options> ClientOptions(const Options& options, absl::Duration default_timeout);

absl::StatusOr<std::unique_ptr<Fleet>> Open(const Options& options, Needs needs, Console& console);
// A side of a diff: a file, or else a daemon.
absl::StatusOr<std::unique_ptr<Fleet>> OpenSide(Options options, const std::string& name, Console& console);
// The daemon of this host.
absl::StatusOr<std::unique_ptr<DaemonClient>> OpenAdmin(const Options& options);

}  // namespace memd
