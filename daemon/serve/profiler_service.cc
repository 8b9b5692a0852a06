#include "daemon/serve/profiler_service.h"

#include "daemon/serve/collect.h"
#include "daemon/serve/history_backend.h"
#include "daemon/serve/status.h"
#include "daemon/serve/watch.h"

namespace memd {

grpc::Status ProfilerService::Query(grpc::ServerContext* context, const v1::QueryRequest* request,
                                    grpc::ServerWriter<v1::Answer>* writer) {
  Stream stream(served_, *context, *writer);
  const auto queue = [&](const v1::Answer& part, bool /*last*/) { return stream.Queue(part); };
  return ToGrpc(stream.Flush(stream.Query([&] { return HistoryBackend(stream).Query(*request, queue); })));
}

grpc::Status ProfilerService::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                                    grpc::ServerWriter<v1::WatchResponse>* writer) {
  Stream stream(served_, *context, *writer);
  if (request->slices() == 0) return ToGrpc(FollowWindows(*request, stream));
  const auto queue = [&](const v1::WatchResponse& response) { return stream.Queue(response); };
  return ToGrpc(stream.Flush(stream.Query([&] { return HistoryBackend(stream).Watch(*request, queue); })));
}

grpc::Status ProfilerService::Snapshot(grpc::ServerContext* context, const v1::SnapshotRequest* request,
                                       grpc::ServerWriter<v1::SnapshotPiece>* writer) {
  Stream stream(served_, *context, *writer);
  const auto send = [&](absl::string_view bytes) {
    v1::SnapshotPiece piece;
    piece.set_data(bytes.data(), bytes.size());
    return stream.Send(piece);
  };
  const absl::Status status = stream.AwaitHistory();
  return ToGrpc(status.ok() ? HistoryBackend(stream).Snapshot(*request, send) : status);
}

grpc::Status ProfilerService::Collect(grpc::ServerContext* context, const v1::CollectRequest* request,
                                      grpc::ServerWriter<v1::CollectResponse>* writer) {
  Stream stream(served_, *context, *writer);
  return ToGrpc(CollectWindows(*request, stream));
}

grpc::Status ProfilerService::GetStatus(grpc::ServerContext* /*context*/, const v1::StatusRequest* /*request*/,
                                        v1::Status* status) {
  // Most replays catch up within moments. The state tells of one that has not.
  served_.caught_up.WaitForNotificationWithTimeout(absl::Seconds(2));
  *status = DaemonStatus(served_);
  return grpc::Status::OK;
}

}  // namespace memd
