// Sockets that listen.

#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fd.h"
#include "base/typed_text.h"

namespace memd {

// A TCP socket that listens and does not block. An empty host is every address, of IPv4 and IPv6. An error names
// `flag`.
absl::StatusOr<Fd> ListenOn(const HostPort& address, absl::string_view flag);

// Waits for a connection, which does not block. Gives an invalid descriptor once `stop` is readable.
Fd AcceptUnlessStopped(const Fd& listener, const Fd& stop);

}  // namespace memd
