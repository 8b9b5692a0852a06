// ClickHouse's HTTP interface.

#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace httplib {
class Client;
}  // namespace httplib

namespace memd {

// Belongs to one thread.
class ClickHouse {
 public:
  // Takes credentials from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD, and refuses any in `url`. The server runs only one
  // query with a given id at a time. So no query can overtake an insert that an earlier process has left running.
  static absl::StatusOr<std::unique_ptr<ClickHouse>> Open(const std::string& url, const std::string& query_id);
  ~ClickHouse();

  // `data` follows an INSERT's statement. It is sent piece by piece, since joining a batch would copy 30 MB.
  absl::StatusOr<std::string> Run(absl::string_view statement, std::span<const absl::string_view> data = {});

 private:
  ClickHouse(std::string url, std::string path, std::unique_ptr<httplib::Client> client);

  const std::string url_;
  const std::string path_;
  const std::unique_ptr<httplib::Client> client_;
};

}  // namespace memd
