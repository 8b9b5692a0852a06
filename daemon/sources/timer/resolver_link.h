// A live source's way to its resolver, which runs in a confined process for the daemon and on a thread for memctl.

#pragma once

#include <sys/types.h>

#include <memory>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "daemon/kernel/opener.h"
#include "daemon/sources/timer/protocol.h"

namespace memd {

// One thread calls it. It talks over a socket, unless a test overrides Send() and Receive().
class ResolverLink {
 public:
  explicit ResolverLink(Fd socket = {});
  virtual ~ResolverLink() = default;

  // Both fail with EAGAIN if the resolver is busy, and with another errno if it has gone.
  virtual absl::Status Send(const ResolverRequest& request);
  virtual absl::Status Receive(absl::Duration timeout, ResolverReply& reply);

 protected:
  void Disconnect() { socket_ = {}; }

 private:
  Fd socket_;
};

// It has no capability, cannot be traced or dump core, and can only use the descriptors that the opener gives it.
class ResolverProcess final : public ResolverLink {
 public:
  // Forks, so the caller must have no other thread yet. `opener_socket` is from OpenerProcess::TakeResolverSocket(),
  // and afterwards only the child has it. The child lives until this is destroyed or the caller dies.
  static absl::StatusOr<std::unique_ptr<ResolverProcess>> Start(Fd opener_socket);
  ~ResolverProcess() override;

  pid_t pid() const { return pid_; }

 private:
  ResolverProcess(Fd socket, pid_t pid) : ResolverLink(std::move(socket)), pid_(pid) {}

  const pid_t pid_;
};

// For a process that listens to nobody, and has the rights to sample by itself.
class ResolverThread final : public ResolverLink {
 public:
  // `opener` must outlive it.
  static absl::StatusOr<std::unique_ptr<ResolverThread>> Start(Opener& opener, bool for_command);
  ~ResolverThread() override { Disconnect(); }

 private:
  using ResolverLink::ResolverLink;

  std::jthread thread_;
};

}  // namespace memd
