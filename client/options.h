// What the user asked for on the command line.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "base/tls.h"
#include "base/typed_text.h"
#include "decoders/spe/classify.h"
#include "proto/memd.pb.h"

namespace memd {

enum class Format : uint8_t { kTable, kCsv, kJson, kHtml, kPprof };

struct Options {
  std::vector<std::string> targets;
  std::vector<std::string> target_files;
  TlsFiles tls;
  std::string timeout;
  std::string input;
  std::string symfs;
  std::optional<spe::SourceTable> spe_table;

  absl::Time now = absl::Now();
  std::string since;
  std::string until;
  std::string at;
  std::vector<std::string> filters;
  std::vector<std::string> keys;
  std::optional<uint32_t> limit;
  Format format = Format::kTable;
  bool no_demangle = false;

  uint64_t count = 0;
  std::string cursor;
  std::string output;

  uint32_t line_bytes = 0;
  std::string symbol;
  std::vector<std::string> sides;
  std::string against;
  std::string before;
  std::string after;
  std::string fail_above;

  std::string clickhouse;
  std::string table = "memd.windows";
  std::string shard = "0/1";
  std::string interval = "10s";
  std::optional<HostPort> http;
  bool once = false;

  std::string length;
  std::vector<std::string> command;
  uint32_t factor = 0;
  bool self_test = false;
};

// `default_keys` are separated by commas. `table_limit` applies to tables only, since programs want every row.
absl::StatusOr<v1::QueryRequest> MakeQuery(const Options& options, absl::string_view default_keys,
                                           uint32_t table_limit);

}  // namespace memd
