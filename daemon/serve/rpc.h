// What the services' handlers share.

#pragma once

#include <grpcpp/grpcpp.h>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "daemon/serve/served.h"
#include "profile/printable.h"

namespace memd {

// A handler that waits looks this often whether it should go on.
inline constexpr absl::Duration kHandlerPoll = absl::Milliseconds(250);

inline grpc::Status ToGrpc(const absl::Status& status) {
  // A message may quote the request, and must fit the trailers.
  return {static_cast<grpc::StatusCode>(status.code()), Printable(status.message().substr(0, 1000))};
}

// Fails once the caller has gone or the daemon is going.
inline absl::Status StillWanted(const grpc::ServerContext& context, const Served& served) {
  if (served.stopping) return absl::UnavailableError("the daemon is shutting down");
  return context.IsCancelled() ? absl::CancelledError() : absl::OkStatus();
}

template <typename Message>
absl::Status Send(grpc::ServerWriter<Message>& writer, const Message& message) {
  return writer.Write(message) ? absl::OkStatus() : absl::CancelledError();
}

}  // namespace memd
