#include "daemon/kernel/opener_client.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "daemon/kernel/datagram.h"

namespace memd {

using Kind = OpenerRequest::Kind;

OpenerClient::OpenerClient(Fd socket, absl::Duration patience) : socket_(std::move(socket)), patience_(patience) {
  SetTimeout(socket_, SO_SNDTIMEO, patience_);
}

absl::StatusOr<Fd> OpenerClient::Ask(const OpenerRequest& request, absl::string_view what, const Fd* leader,
                                     std::span<std::byte> bytes) const {
  ASSIGN_OR_RETURN(auto ends, SocketPair());
  auto& [ours, theirs] = ends;
  if (request.kind != Kind::kEvent && request.kind != Kind::kWatchpoint) SetTimeout(ours, SO_RCVTIMEO, patience_);
  std::vector attached = {theirs.get()};
  if (leader != nullptr) attached.push_back(leader->get());
  const absl::Status sent = SendDatagram(socket_, std::as_bytes(std::span(&request, 1)), attached);
  theirs = {};

  std::array error = {0};
  auto granted = sent.ok() ? ReceiveDatagram(ours, std::as_writable_bytes(std::span(error))) : sent;
  if (granted.ok() && error[0] == 0 && !bytes.empty()) granted = ReceiveDatagram(ours, bytes);
  if (ErrnoOf(granted.status()) == EAGAIN) return ErrnoStatus(ETIMEDOUT, what);
  if (!granted.ok()) return ErrnoStatus(EPIPE, "the opener has gone");
  if (error[0] != 0) return ErrnoStatus(error[0], what);
  if (bytes.empty() && !granted->front().valid()) return ErrnoStatus(EMFILE, what);
  return std::move(granted->front());
}

absl::StatusOr<Fd> OpenerClient::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  return Ask({.kind = Kind::kEvent, .attr = attr, .cpu_or_pid = cpu}, "perf_event_open", leader);
}

absl::StatusOr<Fd> OpenerClient::OpenMaps(uint32_t pid) {
  return Ask({.kind = Kind::kMaps, .cpu_or_pid = pid}, "maps");
}

absl::StatusOr<Fd> OpenerClient::OpenJitMap(uint32_t pid) {
  return Ask({.kind = Kind::kJitMap, .cpu_or_pid = pid}, "JIT map");
}

absl::StatusOr<Fd> OpenerClient::OpenKernelSymbols() { return Ask({.kind = Kind::kKernelSymbols}, "kallsyms"); }

absl::StatusOr<Fd> OpenerClient::OpenContainerNames(const ContainerIds& ids) {
  OpenerRequest request{.kind = Kind::kContainerNames, .cpu_or_pid = ids.pid};
  ids.Text().copy(request.path.data(), request.path.size());
  return Ask(request, "a container's names");
}

absl::StatusOr<Fd> OpenerClient::OpenBinary(const BinaryLocation& location) {
  OpenerRequest request{Kind::kBinary, {}, location.pid, location.start, location.end, location.via, location.reader};
  location.path.copy(request.path.data(), request.path.size());
  return Ask(request, location.path);
}

absl::StatusOr<Fd> OpenerClient::OpenWatchpoint(const perf::Attr& attr, uint32_t tid) {
  return Ask({.kind = Kind::kWatchpoint, .attr = attr, .cpu_or_pid = tid}, "perf_event_open");
}

absl::StatusOr<Fd> OpenerClient::OpenPagemap(uint32_t pid) {
  return Ask({.kind = Kind::kPagemap, .cpu_or_pid = pid}, "pagemap");
}

absl::StatusOr<Fd> OpenerClient::OpenPageFlags() { return Ask({.kind = Kind::kPageFlags}, "kpageflags"); }

absl::Status OpenerClient::ReadCode(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) {
  const OpenerRequest request{.kind = Kind::kCode, .cpu_or_pid = pid, .start = address, .end = address + bytes.size()};
  return Ask(request, "reading code", nullptr, std::as_writable_bytes(bytes)).status();
}

absl::StatusOr<uint64_t> OpenerClient::ThreadPointer(uint32_t tid) {
  uint64_t pointer = 0;
  RETURN_IF_ERROR(Ask({.kind = Kind::kThreadPointer, .cpu_or_pid = tid}, "the thread pointer", nullptr,
                      std::as_writable_bytes(std::span(&pointer, 1)))
                      .status());
  return pointer;
}

}  // namespace memd
