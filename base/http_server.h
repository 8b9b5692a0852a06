// A small HTTP server for pages that are only read, such as /metrics. Anyone may connect, so it bounds what a client
// can make it hold: the size of a request, the time for a request and its answer, and the number of clients at once.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/typed_text.h"

namespace memd {

struct HttpRequest {
  std::string path;
  std::multimap<std::string, std::string> parameters;
};

struct HttpResponse {
  int code;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

inline constexpr const char* kPrometheusTextType = "text/plain; version=0.0.4; charset=utf-8";

class HttpServer {
 public:
  // Answers GET and HEAD. Several threads call it at once.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // `address` is that of the flag --http. Clients beyond `threads` wait in the kernel's queue.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const HostPort& address, int threads, Handler handler);
  // Waits for the handlers that are running, but not for any client.
  ~HttpServer();

 private:
  class Protocol;

  HttpServer(Fd listener, Handler handler);
  void Serve();

  const Fd listener_;
  const Fd stop_;  // Readable once the threads are to end.
  const std::unique_ptr<Protocol> protocol_;
  std::vector<std::thread> threads_;
};

}  // namespace memd
