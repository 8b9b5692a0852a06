// memd.v1.Profiler. Each call has a thread, and reads the history at its own pace.

#pragma once

#include "daemon/serve/served.h"
#include "proto/memd.grpc.pb.h"

namespace memd {

class ProfilerService final : public v1::Profiler::Service {
 public:
  explicit ProfilerService(Served& served) : served_(served) {}

  grpc::Status Query(grpc::ServerContext* context, const v1::QueryRequest* request,
                     grpc::ServerWriter<v1::Answer>* writer) override;
  grpc::Status Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::WatchResponse>* writer) override;
  grpc::Status Snapshot(grpc::ServerContext* context, const v1::SnapshotRequest* request,
                        grpc::ServerWriter<v1::SnapshotPiece>* writer) override;
  grpc::Status Collect(grpc::ServerContext* context, const v1::CollectRequest* request,
                       grpc::ServerWriter<v1::CollectResponse>* writer) override;
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::StatusRequest* request, v1::Status* status) override;

 private:
  Served& served_;
};

}  // namespace memd
