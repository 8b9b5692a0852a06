// Messages of a fixed size between two processes, with descriptors attached.

#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace memd {

inline constexpr size_t kMaxAttached = 2;

absl::StatusOr<std::array<Fd, 2>> SocketPair();

// `direction` is SO_SNDTIMEO or SO_RCVTIMEO. A call that runs out of time fails with EAGAIN.
void SetTimeout(const Fd& socket, int direction, absl::Duration timeout);
// Whether a message, or the end of the stream, comes within `timeout`.
bool AwaitDatagram(const Fd& socket, absl::Duration timeout);

// Both fail with the errno of the call, or with EPIPE if the other end has closed or sent another size.
absl::Status SendDatagram(const Fd& socket, std::span<const std::byte> data, std::span<const int> attached);
// A descriptor is invalid if it was not sent, or if this process has no room for it.
absl::StatusOr<std::array<Fd, kMaxAttached>> ReceiveDatagram(const Fd& socket, std::span<std::byte> data);

}  // namespace memd
