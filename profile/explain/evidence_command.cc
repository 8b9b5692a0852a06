#include "profile/explain/evidence_command.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/shell_word.h"
#include "base/times.h"
#include "profile/query/name_filter.h"

namespace memd {
namespace {

// In UTC, so that the command means the same on any machine.
std::string TimeWord(absl::Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", time, absl::UTCTimeZone()); }

std::string MomentWord(const v1::Moment& moment) {
  if (moment.has_time()) return TimeWord(FromProto(moment.time()));
  const absl::Duration ago = FromProto(moment.ago());
  return ago == absl::ZeroDuration() ? "now" : absl::FormatDuration(ago);
}

}  // namespace

EvidenceCommand::EvidenceCommand(absl::string_view words) : text_(absl::StrCat("memctl ", words)) {}

std::string EvidenceCommand::Arguments(const Address& address, const v1::QueryRequest& query) {
  return EvidenceCommand().From(address).Times(query).Filters(query).text();
}

EvidenceCommand& EvidenceCommand::Sides(const Address& before, const Address& after) {
  Word(before.name).Word(after.name);
  for (const std::string& argument : before.more_arguments) {
    if (std::ranges::count(after.more_arguments, argument) == 0) absl::StrAppend(&text_, " ", argument);
  }
  for (const std::string& argument : after.more_arguments) absl::StrAppend(&text_, " ", argument);
  return *this;
}

EvidenceCommand& EvidenceCommand::Word(absl::string_view text) {
  absl::StrAppend(&text_, " ", ShellWord(text));
  return *this;
}

EvidenceCommand& EvidenceCommand::From(const Address& address) {
  if (!address.flag.empty()) Word(address.flag).Word(address.name);
  for (const std::string& argument : address.more_arguments) absl::StrAppend(&text_, " ", argument);
  return *this;
}

EvidenceCommand& EvidenceCommand::Times(const v1::QueryRequest& query) {
  if (query.since().kind_case() != v1::Moment::KIND_NOT_SET) Word("--since").Word(MomentWord(query.since()));
  if (query.until().kind_case() != v1::Moment::KIND_NOT_SET) Word("--until").Word(MomentWord(query.until()));
  return *this;
}

EvidenceCommand& EvidenceCommand::Range(absl::string_view flag, const v1::QueryRequest& query) {
  return Word(flag).Word(absl::StrCat(MomentWord(query.since()), "..", MomentWord(query.until())));
}

EvidenceCommand& EvidenceCommand::Filters(const v1::QueryRequest& query) {
  for (const v1::Filter& filter : query.filters()) Word("--filter").Word(FilterText(filter));
  return *this;
}

}  // namespace memd
