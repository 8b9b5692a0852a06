// memd.v1.Admin. Who may call it is decided by the permissions of its socket.

#pragma once

#include "daemon/serve/served.h"
#include "proto/memd.grpc.pb.h"

namespace memd {

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Served& served) : served_(served) {}

  grpc::Status ListSamples(grpc::ServerContext* context, const v1::SamplesRequest* request,
                           grpc::ServerWriter<v1::Samples>* writer) override;
  grpc::Status Pause(grpc::ServerContext* context, const v1::PauseRequest* request,
                     grpc::ServerWriter<v1::PauseResponse>* writer) override;
  grpc::Status Boost(grpc::ServerContext* context, const v1::BoostRequest* request,
                     v1::BoostResponse* response) override;

 private:
  Served& served_;
};

}  // namespace memd
