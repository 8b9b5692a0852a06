#include "client/collect/clickhouse.h"

#include <httplib.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/typed_text.h"

namespace memd {
namespace {

// An insert is done, on whichever shard, when it returns; an error comes as the status, not within the body.
constexpr absl::string_view kSettings = "insert_distributed_sync=1&wait_end_of_query=1&max_query_size=4194304";

// ClickHouse's own ports.
constexpr uint16_t kHttpPort = 8123, kHttpsPort = 8443;
// A server that is merging parts can take long over an insert, but not over a connection.
constexpr int kConnectSeconds = 5, kRequestSeconds = 120;
// An error may quote the whole statement.
constexpr size_t kMaxErrorBytes = 300;

// Codes 60 and 81 are an unknown table and an unknown database.
const char* RemedyFor(const httplib::Response& response) {
  if (absl::StartsWith(response.body, "Code: 60") || absl::StartsWith(response.body, "Code: 81"))
    return "; make the table with clickhouse/schema.sql from memd's deploy files, or name another with --table";
  return response.status == 401 || response.status == 403 ? "; set CLICKHOUSE_USER and CLICKHOUSE_PASSWORD" : "";
}

}  // namespace

absl::StatusOr<std::unique_ptr<ClickHouse>> ClickHouse::Open(const std::string& url, const std::string& query_id) {
  // These errors do not quote the URL, in case it has a secret.
  if (url.find_first_of("@?") != std::string::npos) {
    return absl::InvalidArgumentError(
        "--clickhouse takes no credentials or parameters, which any user could read; set CLICKHOUSE_USER and "
        "CLICKHOUSE_PASSWORD");
  }
  std::string scheme;
  std::string authority;
  std::string path;
  RE2::FullMatch(url, R"((?i)(https?)://([^/]*)(/[\w./-]*)?)", &scheme, &authority, &path);
  absl::AsciiStrToLower(&scheme);
  const absl::StatusOr<HostPort> address = ParseHostPort(authority, scheme == "https" ? kHttpsPort : kHttpPort);
  if (!address.ok() || address->host.empty())
    return absl::InvalidArgumentError(
        "--clickhouse takes a URL such as http://clickhouse:8123 or https://clickhouse:8443");

  std::string base = absl::StrCat(scheme, "://", address->Text());
  auto client = std::make_unique<httplib::Client>(base);
  client->set_connection_timeout(kConnectSeconds);
  client->set_read_timeout(kRequestSeconds);
  client->set_write_timeout(kRequestSeconds);
  client->set_tcp_nodelay(true);
  const char* const user = std::getenv("CLICKHOUSE_USER");
  const char* const password = std::getenv("CLICKHOUSE_PASSWORD");
  if (user != nullptr || password != nullptr) {
    client->set_default_headers({httplib::make_basic_authentication_header(user == nullptr ? "default" : user,
                                                                           password == nullptr ? "" : password)});
  }
  path = absl::StrCat(path.empty() ? "/" : path, "?", kSettings, "&query_id=", query_id);
  return std::unique_ptr<ClickHouse>(new ClickHouse(std::move(base), std::move(path), std::move(client)));
}

ClickHouse::ClickHouse(std::string url, std::string path, std::unique_ptr<httplib::Client> client)
    : url_(std::move(url)), path_(std::move(path)), client_(std::move(client)) {}

ClickHouse::~ClickHouse() = default;

absl::StatusOr<std::string> ClickHouse::Run(absl::string_view statement, std::span<const absl::string_view> data) {
  size_t size = statement.size();
  for (const absl::string_view piece : data) size += piece.size();
  const auto send_all = [&](size_t /*offset*/, size_t /*length*/, httplib::DataSink& sink) {
    const auto send = [&](absl::string_view piece) { return sink.write(piece.data(), piece.size()); };
    return send(statement) && std::ranges::all_of(data, send);
  };
  httplib::Result result = client_->Post(path_, size, send_all, "application/octet-stream");
  if (!result)
    return absl::UnavailableError(
        absl::StrCat("ClickHouse at ", url_, " does not answer (", to_string(result.error()), ")"));
  if (result->status == 200) return std::move(result->body);
  const absl::string_view body = result->body;
  return absl::UnavailableError(absl::StrCat("ClickHouse at ", url_, " says ", result->status, ": ",
                                             body.substr(0, std::min(body.find('\n'), kMaxErrorBytes)),
                                             RemedyFor(*result)));
}

}  // namespace memd
