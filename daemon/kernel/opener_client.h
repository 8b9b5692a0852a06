// Asks the opener process.

#pragma once

#include <cstddef>
#include <span>

#include "absl/time/time.h"
#include "daemon/kernel/inspector.h"
#include "daemon/kernel/opener.h"
#include "daemon/kernel/opener_request.h"

namespace memd {

// What is granted depends on which of the opener's sockets it has. The rest fails with EPERM, or an event with ENOENT.
class OpenerClient : public Opener, public Inspector {
 public:
  // A request for a file fails with ETIMEDOUT after `patience`, as when the file's server does not answer.
  OpenerClient(Fd socket, absl::Duration patience);

  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;
  absl::StatusOr<Fd> OpenMaps(uint32_t pid) override;
  absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) override;
  absl::StatusOr<Fd> OpenJitMap(uint32_t pid) override;
  absl::StatusOr<Fd> OpenKernelSymbols() override;
  absl::StatusOr<Fd> OpenContainerNames(const ContainerIds& ids) override;

  absl::StatusOr<Fd> OpenWatchpoint(const perf::Attr& attr, uint32_t tid) override;
  absl::StatusOr<Fd> OpenPagemap(uint32_t pid) override;
  absl::StatusOr<Fd> OpenPageFlags() override;
  absl::Status ReadCode(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) override;
  absl::StatusOr<uint64_t> ThreadPointer(uint32_t tid) override;

 protected:
  void Disconnect() { socket_ = {}; }

 private:
  // With `bytes`, the answer goes there and the descriptor is invalid.
  absl::StatusOr<Fd> Ask(const OpenerRequest& request, absl::string_view what, const Fd* leader = nullptr,
                         std::span<std::byte> bytes = {}) const;

  Fd socket_;
  const absl::Duration patience_;
};

}  // namespace memd
