// The privileged opener as a process of its own, so that the one that parses and listens needs no capability.

#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <mutex>

#include "daemon/kernel/opener.h"

namespace memd {

class OpenerProcess final : public Opener {
 public:
  // Forks, so the caller must have no other thread yet. The child lives until this is destroyed or the caller dies.
  static absl::StatusOr<std::unique_ptr<OpenerProcess>> Start();
  ~OpenerProcess() override;

  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;
  absl::StatusOr<Fd> OpenMaps(uint32_t pid) override;
  absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) override;
  absl::StatusOr<Fd> OpenJitMap(uint32_t pid) override;
  absl::StatusOr<Fd> OpenKernelSymbols() override;

  pid_t pid() const { return pid_; }

 private:
  struct Request;
  // Each kind of request has its own socket and its own thread, so that a hung disk never delays an event.
  enum Kind : uint8_t { kEvent, kMaps, kBinary, kJitMap, kKernelSymbols, kKinds };
  struct Channel {
    std::mutex mutex;
    Fd socket;
  };

  OpenerProcess() = default;

  [[noreturn]] static void Serve(Kind kind, const Fd& socket);
  static absl::StatusOr<Fd> Grant(Kind kind, const Request& request, const Fd& attached);
  absl::StatusOr<Fd> Ask(Kind kind, const Request& request, const Fd* attached, absl::string_view what);

  std::array<Channel, kKinds> channels_;
  pid_t pid_ = 0;
};

}  // namespace memd
