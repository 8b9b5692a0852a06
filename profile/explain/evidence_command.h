// Writes the memctl command that shows a finding's evidence. Names come from untrusted programs, so each is quoted.

#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "proto/memd.pb.h"

namespace memd {

// How memctl reaches the same samples again.
struct Address {
  std::string name = {};                         // The file or daemon, as `memctl diff` takes it.
  std::string flag = {};                         // "-i" or "--target". Empty for the local daemon, which needs neither.
  std::vector<std::string> more_arguments = {};  // Each such as "--symfs DIR", quoted already.
};

class EvidenceCommand {
 public:
  // `words` are trusted, as in "report --sort symbol".
  explicit EvidenceCommand(absl::string_view words);

  // What follows a command's own words: the source, the times and the filters.
  static std::string Arguments(const Address& address, const v1::QueryRequest& query);

  EvidenceCommand& Word(absl::string_view text);
  EvidenceCommand& From(const Address& address);
  // The two sides of `memctl diff`.
  EvidenceCommand& Sides(const Address& before, const Address& after);
  EvidenceCommand& Times(const v1::QueryRequest& query);
  // As in "--before FROM..TO". `query` has both times.
  EvidenceCommand& Range(absl::string_view flag, const v1::QueryRequest& query);
  EvidenceCommand& Filters(const v1::QueryRequest& query);

  const std::string& text() const { return text_; }

 private:
  EvidenceCommand() = default;

  std::string text_;
};

}  // namespace memd
