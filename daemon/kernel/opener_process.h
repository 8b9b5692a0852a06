// The privileged opener as a process of its own, so that the one that parses and listens needs no capability.

#pragma once

#include <sys/types.h>

#include <memory>

#include "absl/time/time.h"
#include "daemon/kernel/opener.h"

namespace memd {

class OpenerProcess final : public Opener {
 public:
  struct Options {
    // Otherwise it keeps only the right to read files.
    bool samples = true;
    // A request for a file fails with ETIMEDOUT after this long, as when its server does not answer.
    absl::Duration patience = absl::Seconds(5);
  };

  // Forks, so the caller must have no other thread yet. The child lives until this is destroyed or the caller dies.
  static absl::StatusOr<std::unique_ptr<OpenerProcess>> Start(Options options);
  ~OpenerProcess() override;

  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;
  absl::StatusOr<Fd> OpenMaps(uint32_t pid) override;
  absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) override;
  absl::StatusOr<Fd> OpenJitMap(uint32_t pid) override;
  absl::StatusOr<Fd> OpenKernelSymbols() override;

  pid_t pid() const { return pid_; }

 private:
  struct Request;

  OpenerProcess(Fd socket, pid_t pid, absl::Duration patience)
      : socket_(std::move(socket)), pid_(pid), patience_(patience) {}

  [[noreturn]] static void Serve(const Fd& socket);
  static absl::StatusOr<Fd> Grant(const Request& request, const Fd& leader);
  absl::StatusOr<Fd> Ask(Request request, const Fd* leader, absl::string_view what) const;

  Fd socket_;
  const pid_t pid_;
  const absl::Duration patience_;
};

}  // namespace memd
