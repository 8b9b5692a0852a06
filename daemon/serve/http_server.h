// /metrics and /debug/pprof/memaccess.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/typed_text.h"
#include "daemon/serve/served.h"
#include "profile/export/counters.h"

struct mg_context;

namespace memd {

class HttpServer {
 public:
  // The references must outlive it.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const HostPort& address, Served& served,
                                                           const ProfileCounters& counters);
  ~HttpServer();

 private:
  HttpServer(Served& served, const ProfileCounters& counters) : served_(served), counters_(counters) {}

  Served& served_;
  const ProfileCounters& counters_;
  mg_context* context_ = nullptr;
};

}  // namespace memd
