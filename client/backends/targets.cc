#include "client/backends/targets.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/defaults.h"
#include "base/status_macros.h"
#include "base/typed_text.h"

namespace memd {
namespace {

absl::StatusOr<std::vector<TypedLine>> LinesOf(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{64} << 20;  // A million long names.
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> piece; file && text.size() <= kMaxBytes; text.append(piece.data(), file.gcount()))
    file.read(piece.data(), piece.size());
  if (text.size() > kMaxBytes) return absl::InvalidArgumentError("a list of targets may have 64 MiB at most");
  if (!file.eof()) return absl::NotFoundError(std::strerror(errno));
  return TypedLines(text);
}

}  // namespace

absl::StatusOr<std::string> ParseTarget(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (absl::StartsWithIgnoreCase(text, "unix:")) {
    text = absl::StripPrefix(text.substr(text.find(':') + 1), "//");
  } else if (!absl::StrContains(text, '/') || absl::StrContains(text, "://")) {
    const absl::StatusOr<HostPort> address = ParseHostPort(text, kDefaultPort);
    if (address.ok() && !address->host.empty()) return address->Text();
    constexpr size_t kMaxQuoted = 80;  // The line may come from a file that is no list at all.
    text = text.substr(0, kMaxQuoted);
    return absl::InvalidArgumentError(
        absl::StrCat("'", text, "' is not a target; give one HOST, HOST:PORT or unix:PATH"));
  }
  return "unix:" + std::string(text);
}

absl::StatusOr<std::vector<std::string>> ReadTargets(const std::vector<std::string>& given,
                                                     const std::vector<std::string>& files) {
  std::vector<std::string> targets;
  absl::flat_hash_set<std::string> seen;
  const auto add = [&](absl::string_view text) -> absl::Status {
    ASSIGN_OR_RETURN(const std::string target, ParseTarget(text));
    if (seen.insert(target).second) targets.push_back(target);
    return absl::OkStatus();
  };
  for (const std::string& text : given) RETURN_IF_ERROR(add(text));
  for (const std::string& path : files) {
    const auto refuse = [&](absl::string_view where, const absl::Status& why) {
      return absl::Status(why.code(), absl::StrCat("--targets ", path, where, ": ", why.message()));
    };
    const absl::StatusOr<std::vector<TypedLine>> lines = LinesOf(path);
    if (!lines.ok()) return refuse("", lines.status());
    if (lines->empty()) return refuse("", absl::InvalidArgumentError("it names no daemon; write one on each line"));
    for (const TypedLine& line : *lines) {
      if (const absl::Status status = add(line.text); !status.ok())
        return refuse(absl::StrCat(", line ", line.number), status);
    }
  }
  return targets;
}

}  // namespace memd
