// /metrics and /debug/pprof/memaccess.

#pragma once

#include <atomic>

#include "base/http_server.h"
#include "daemon/serve/finding_metrics.h"
#include "daemon/serve/served.h"
#include "profile/export/counters.h"

namespace memd {

class HttpPages {
 public:
  // Profiles may wait long for their turn, so they get only half of the threads. The rest stay free for /metrics.
  static constexpr int kThreads = 8, kMaxProfiles = kThreads / 2;

  // The references must outlive it.
  HttpPages(Served& served, const ProfileCounters& counters) : served_(served), counters_(counters) {}

  // Any thread may call it.
  HttpResponse Answer(const HttpRequest& request);

 private:
  HttpResponse Profile(const HttpRequest& http);

  Served& served_;
  const ProfileCounters& counters_;
  FindingMetrics findings_{served_};
  std::atomic<int> profiles_ = 0;  // Those being made now. It orders nothing.
};

}  // namespace memd
