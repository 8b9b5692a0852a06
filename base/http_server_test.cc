#include "base/http_server.h"

#include <gmock/gmock.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

using ::testing::AllOf, ::testing::EndsWith, ::testing::HasSubstr, ::testing::StartsWith;

class HttpServerTest : public ::testing::Test {
 protected:
  // On the first free port of a range.
  bool Start(const std::string& host) {
    const auto echo = [](const HttpRequest& request) {
      HttpResponse response{200, request.path};
      for (const auto& [name, value] : request.parameters) absl::StrAppend(&response.body, " ", name, ":", value);
      return response;
    };
    for (port_ = 21000; port_ < 21100; ++port_) {
      server_ = HttpServer::Start({host, port_}, /*threads=*/2, echo).value_or(nullptr);
      if (server_ != nullptr) return true;
    }
    return false;
  }

  Fd Send(const std::string& request, const char* host = "127.0.0.1") const {
    addrinfo* found = nullptr;
    EXPECT_EQ(getaddrinfo(host, absl::StrCat(port_).c_str(), nullptr, &found), 0);
    Fd fd(socket(found->ai_family, SOCK_STREAM, 0));
    EXPECT_EQ(connect(fd.get(), found->ai_addr, found->ai_addrlen), 0);
    freeaddrinfo(found);
    send(fd.get(), request.data(), request.size(), MSG_NOSIGNAL);
    return fd;
  }
  static std::string AnswerOn(const Fd& fd) {
    std::string answer;
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0; (size = read(fd.get(), buffer.data(), buffer.size())) > 0;)
      answer.append(buffer.data(), size);
    return answer;
  }

  uint16_t port_ = 0;
  std::unique_ptr<HttpServer> server_;
};

TEST_F(HttpServerTest, AnswersGetAndHeadAlone) {
  ASSERT_TRUE(Start("127.0.0.1"));
  EXPECT_THAT(
      AnswerOn(Send("GET /a?f=x%3Dy&f=z HTTP/1.1\r\nAccept-Encoding: br, gzip\r\nRange: bytes=0-1,0-1\r\n\r\n")),
      AllOf(StartsWith("HTTP/1.1 200"), EndsWith("\r\n\r\n/a f:x=y f:z")));
  EXPECT_THAT(AnswerOn(Send("HEAD /abc HTTP/1.0\r\n\r\n")),
              AllOf(HasSubstr("Content-Length: 4"), EndsWith("\r\n\r\n")));
  EXPECT_THAT(AnswerOn(Send("POST / HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n")), StartsWith("HTTP/1.1 405"));
  EXPECT_THAT(AnswerOn(Send("nonsense\r\n\r\n")), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(HttpServer::Start({"127.0.0.1", port_}, 1, nullptr).status().message(), HasSubstr("give --http"));
}

TEST_F(HttpServerTest, ListensOnIpv6) {
  const Fd probe(socket(AF_INET6, SOCK_STREAM, 0));
  const sockaddr_in6 loopback{AF_INET6, 0, 0, in6addr_loopback, 0};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof(loopback)) != 0)
    GTEST_SKIP() << "this machine has no IPv6";
  ASSERT_TRUE(Start("::1"));
  EXPECT_THAT(AnswerOn(Send("GET /six HTTP/1.1\r\n\r\n", "::1")), EndsWith("/six"));
}

TEST_F(HttpServerTest, AnEndlessRequestIsCutOffAndAStalledOneHoldsUpNobody) {
  ASSERT_TRUE(Start("127.0.0.1"));
  const Fd stalled = Send("GET / HT");
  EXPECT_EQ(AnswerOn(Send("GET / HTTP/1.1\r\nLong: " + std::string(20'000, 'a') + "\r\n\r\n")), "");
  EXPECT_THAT(AnswerOn(Send("GET /next HTTP/1.1\r\n\r\n")), EndsWith("/next"));
  server_ = nullptr;
  EXPECT_EQ(AnswerOn(stalled), "");
}

}  // namespace
}  // namespace memd
