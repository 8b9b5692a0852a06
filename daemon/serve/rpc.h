// What the gRPC services' handlers share.

#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/support/sync_stream.h>

#include <deque>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/tls.h"
#include "daemon/serve/call.h"

namespace memd {

inline grpc::Status ToGrpc(const absl::Status& status) {
  // A message may quote the request, and must fit the trailers.
  return {static_cast<grpc::StatusCode>(status.code()), Printable(status.message().substr(0, 1000))};
}

class Rpc : public Call {
 public:
  Rpc(Served& served, grpc::ServerContext& context)
      : Call(served, [&context] { return context.IsCancelled(); }, PeerExpiry(*context.auth_context())) {}
};

// A call that answers with a stream. Messages are made in a turn and sent after it, so a slow reader holds up nobody.
template <typename Message>
class Stream : public Rpc {
 public:
  Stream(Served& served, grpc::ServerContext& context, grpc::ServerWriter<Message>& writer)
      : Rpc(served, context), context_(context), writer_(writer) {}

  absl::Status Queue(const Message& message) {
    queued_bytes_ += queue_.emplace_back(message.SerializeAsString()).size();
    if (queued_bytes_ <= served().limits.outbox.max_bytes()) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("the answer is larger than ", queued_bytes_ >> 20,
                                                     " MiB; ask for fewer keys or rows, or take a snapshot"));
  }

  // Sends what is queued, if `made` is OK.
  absl::Status Flush(const absl::Status& made) {
    if (!made.ok() || queue_.empty()) return made;
    // The message in flight takes several times the bytes that it has on the wire.
    const size_t bytes = std::exchange(queued_bytes_, 0) + 8 * queue_.front().size();
    return served().limits.outbox.Hold(
        bytes, [this] { context_.TryCancel(); },
        [this] {
          for (Message message; !queue_.empty(); queue_.pop_front()) {
            if (!message.ParseFromString(queue_.front()) || !writer_.Write(message)) return absl::CancelledError();
          }
          return absl::OkStatus();
        });
  }

  absl::Status Send(const Message& message) { return Flush(Queue(message)); }

 private:
  grpc::ServerContext& context_;
  grpc::ServerWriter<Message>& writer_;
  std::deque<std::string> queue_;
  size_t queued_bytes_ = 0;
};

}  // namespace memd
