// All the ways in which the daemon can be reached.

#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/tls.h"
#include "daemon/serve/http_pages.h"
#include "daemon/serve/run_dir.h"
#include "daemon/serve/server.h"

namespace memd {

class Endpoints {
 public:
  struct Options {
    std::optional<HostPort> http;
    uint32_t metrics_workloads = 32;
    std::optional<HostPort> listen;
    TlsFiles tls;
    std::vector<std::string> allowed_clients;
  };

  // The references must outlive it.
  Endpoints(const Options& options, Served& served)
      : options_(options), served_(served), counters_(options.metrics_workloads) {}

  absl::Status Start(const RunDir& run_dir);

  // For the metrics.
  void Count(const Window& window) {
    if (options_.http) counters_.Add(window);
  }
  void SetHealthy(bool healthy);
  // Call it now and then. Says what is wrong with the files of TLS, if anything.
  std::string CheckCertificate();

 private:
  const Options& options_;
  Served& served_;
  ProfileCounters counters_;
  HttpPages pages_{served_, counters_};
  Fd tcp_;
  std::list<Server> servers_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace memd
