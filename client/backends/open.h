// Opens what the user asks: a file, a daemon, or many.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/defaults.h"
#include "client/backends/daemon_client.h"
#include "client/backends/fleet.h"
#include "client/render/console.h"
#include "daemon/engine/engine.h"

namespace memd {

// Which daemons to ask, and how.
struct DaemonAddresses {
  std::vector<std::string> targets;
  std::vector<std::string> target_files;
  TlsFiles tls;
  std::optional<absl::Duration> timeout;
};

// Where answers come from: the file if it has a path, and else the daemons.
struct BackendOptions {
  EngineOptions file;
  DaemonAddresses daemons;
};

// What a command needs of whatever it asks.
struct Needs {
  absl::string_view socket = kReadSocket;
  bool rereads = false;  // It asks more than one question.
  absl::Duration timeout = absl::InfiniteDuration();
  bool is_live = false;  // It goes on asking, each time about the latest windows.
};

std::string DefaultTarget(absl::string_view socket);

// Loads the files of TLS. It also lifts the limit on descriptors, since each daemon takes one.
absl::StatusOr<DaemonClient::Options> ClientOptions(const DaemonAddresses& daemons, absl::Duration default_timeout);

// The file or else the daemon that `name` stands for, with the other settings of `where`.
BackendOptions BackendNamed(const std::string& name, BackendOptions where);

// `console` shows how far a file has been read, and must outlive the result.
absl::StatusOr<std::unique_ptr<Fleet>> Open(const BackendOptions& where, Needs needs, Console& console);

// The daemon of this host, which is the default one if `targets` is empty.
absl::StatusOr<std::unique_ptr<DaemonClient>> OpenAdmin(const std::vector<std::string>& targets);

}  // namespace memd
