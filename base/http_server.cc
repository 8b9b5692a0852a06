#include "base/http_server.h"

#include <httplib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <optional>

#include "absl/strings/match.h"
#include "base/listener.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// Far more than a browser or a scraper sends.
constexpr size_t kMaxRequestBytes = 16 << 10;
// For a whole request, and then for a whole answer. Prometheus gives up on a scrape after 10 s.
constexpr std::chrono::seconds kTimeToAsk{5}, kTimeToRead{30};

using SteadyTime = std::chrono::steady_clock::time_point;

// One request and its answer. Any wait ends early when `stop` is readable.
class Connection {
 public:
  Connection(Fd socket, const Fd& stop) : socket_(std::move(socket)), stop_(stop) {}

  // The request's line and headers. Nothing if they are too long or too late.
  std::optional<std::string> Receive() const {
    const SteadyTime deadline = std::chrono::steady_clock::now() + kTimeToAsk;
    std::string request(kMaxRequestBytes, '\0');
    for (size_t size = 0; size < request.size() && Await(POLLIN, deadline);) {
      const ssize_t got = recv(socket_.get(), &request[size], request.size() - size, 0);
      if (got <= 0) break;
      size += got;
      if (absl::StrContains({request.data(), size}, "\r\n\r\n")) return request.substr(0, size);
    }
    return std::nullopt;
  }

  void Send(absl::string_view answer) const {
    const SteadyTime deadline = std::chrono::steady_clock::now() + kTimeToRead;
    while (!answer.empty() && Await(POLLOUT, deadline)) {
      const ssize_t sent = send(socket_.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
      if (sent < 0) break;
      answer.remove_prefix(sent);
    }
  }

 private:
  bool Await(int16_t event, SteadyTime deadline) const {
    std::array<pollfd, 2> polled = {{{socket_.get(), event, 0}, {stop_.get(), POLLIN, 0}}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    return left.count() > 0 && poll(polled.data(), polled.size(), static_cast<int>(left.count())) > 0 &&
           polled[1].revents == 0;
  }

  const Fd socket_;
  const Fd& stop_;
};

}  // namespace

// cpp-httplib parses requests and formats answers. It gets no socket, since its own loop would buffer headers and queue
// connections without limit.
class HttpServer::Protocol : private httplib::Server {
 public:
  explicit Protocol(HttpServer::Handler handler) {
    set_pre_routing_handler([handler = std::move(handler)](const httplib::Request& request, httplib::Response& out) {
      HttpResponse response = request.method == "GET" || request.method == "HEAD"
                                  ? handler({request.path, request.params})
                                  : HttpResponse{405, "use GET\n"};
      out.status = response.code;
      out.body = std::move(response.body);
      out.set_header("Content-Type", response.type);
      return HandlerResponse::Handled;
    });
  }

  std::string Answer(const std::string& request) {
    // Compressing costs more than making a page, and many ranges would make the answer many times as large.
    const std::function<void(httplib::Request&)> keep_plain = [](httplib::Request& parsed) {
      parsed.headers.erase("Accept-Encoding");
      parsed.ranges.clear();
    };
    httplib::detail::BufferStream stream;
    stream.write(request.data(), request.size());
    Process(*this, stream, keep_plain);
    return stream.get_buffer().substr(request.size());
  }

 private:
  // The library of Debian 13 also takes the connection's addresses.
  static void Process(auto& server, httplib::Stream& stream, const auto& prepare) {
    bool is_closed = false;
    if constexpr (requires { server.process_request(stream, true, is_closed, prepare); }) {
      server.process_request(stream, /*close_connection=*/true, is_closed, prepare);
    } else {
      server.process_request(stream, "", 0, "", 0, /*close_connection=*/true, is_closed, prepare);
    }
  }
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const HostPort& address, int threads, Handler handler) {
  ASSIGN_OR_RETURN(Fd listener, ListenOn(address, "--http"));
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(listener), std::move(handler)));
  for (int i = 0; i < threads; ++i) server->threads_.emplace_back(&HttpServer::Serve, server.get());
  return server;
}

HttpServer::HttpServer(Fd listener, Handler handler)
    : listener_(std::move(listener)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      protocol_(std::make_unique<Protocol>(std::move(handler))) {}

HttpServer::~HttpServer() {
  eventfd_write(stop_.get(), 1);
  for (std::thread& thread : threads_) thread.join();
}

void HttpServer::Serve() {
  while (true) {
    Fd socket = AcceptUnlessStopped(listener_, stop_);
    if (!socket.valid()) return;
    const Connection connection(std::move(socket), stop_);
    if (const std::optional<std::string> request = connection.Receive()) connection.Send(protocol_->Answer(*request));
  }
}

}  // namespace memd
