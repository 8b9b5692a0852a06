// The privileged opener as a process of its own, so that the processes that parse and listen need no capability.

#pragma once

#include <sys/types.h>

#include <memory>
#include <utility>

#include "absl/time/time.h"
#include "daemon/kernel/opener_client.h"

namespace memd {

// It serves two sockets, and grants each one different things. This object is the client of the daemon's.
class OpenerProcess final : public OpenerClient {
 public:
  struct Options {
    // Otherwise it keeps only the right to read files.
    bool samples = true;
    absl::Duration patience = absl::Seconds(5);  // See OpenerClient.
    bool call_chains = false;                    // Whether the daemon's own events may have the kernel's call chains.
  };

  // Forks, so the caller must have no other thread yet. The child lives until this is destroyed or the caller dies.
  static absl::StatusOr<std::unique_ptr<OpenerProcess>> Start(Options options);
  ~OpenerProcess() override;

  // Whoever holds this socket can read registers and code. Hand it to the resolver before listening to anyone.
  Fd TakeResolverSocket() { return std::move(resolver_socket_); }

  pid_t pid() const { return pid_; }

 private:
  OpenerProcess(Fd socket, Fd resolver_socket, pid_t pid, absl::Duration patience)
      : OpenerClient(std::move(socket), patience), resolver_socket_(std::move(resolver_socket)), pid_(pid) {}

  Fd resolver_socket_;
  const pid_t pid_;
};

}  // namespace memd
