// What the gRPC services' handlers share.

#pragma once

#include <google/protobuf/unknown_field_set.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/mutex.h"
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
    std::string bytes = message.SerializeAsString();
    queued_bytes_ += bytes.size();
    largest_bytes_ = std::max({largest_bytes_, bytes.size(), size_t{1}});
    if (queued_bytes_ > served().limits.outbox.max_bytes()) {
      return absl::ResourceExhaustedError(absl::StrCat("the answer is larger than ", queued_bytes_ >> 20,
                                                       " MiB; ask for fewer keys or rows, or take a snapshot"));
    }
    const MutexLock lock(mutex_);
    queue_.push_back(std::move(bytes));
    return absl::OkStatus();
  }

  // Sends what is queued, if `made` is OK.
  absl::Status Flush(const absl::Status& made) {
    if (!made.ok() || largest_bytes_ == 0) return made;
    // The message in flight, and gRPC's copy of it, take a few times the bytes that it has on the wire.
    const size_t bytes = std::exchange(queued_bytes_, 0) + 3 * std::exchange(largest_bytes_, 0);
    return served().limits.outbox.Hold(bytes, [this] { Cancel(); }, [this] { return WriteQueued(); });
  }

  absl::Status Send(const Message& message) { return Flush(Queue(message)); }

 private:
  // A write to a full socket stays blocked even after this, so the queue is freed from here.
  void Cancel() {
    context_.TryCancel();
    const MutexLock lock(mutex_);
    is_cancelled_ = true;
    queue_.clear();
  }

  absl::Status WriteQueued() {
    while (true) {
      // Unknown fields are sent as the bytes that they are. Parsed, the rows would take ten times the memory.
      Message message;
      {
        const MutexLock lock(mutex_);
        if (queue_.empty()) return is_cancelled_ ? absl::CancelledError() : absl::OkStatus();
        if (!Message::GetReflection()->MutableUnknownFields(&message)->ParseFromString(queue_.front()))
          return absl::InternalError("an answer cannot be read back");
        queue_.pop_front();
      }
      if (!writer_.Write(message)) return absl::CancelledError();
    }
  }

  grpc::ServerContext& context_;
  grpc::ServerWriter<Message>& writer_;
  size_t queued_bytes_ = 0;
  size_t largest_bytes_ = 0;  // Of the queued messages. An empty one counts as a byte.
  Mutex mutex_;               // Another call's thread may cancel this one.
  std::deque<std::string> queue_ ABSL_GUARDED_BY(mutex_);
  bool is_cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace memd
