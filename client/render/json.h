// The API's messages as JSON for scripts. Unlike protobuf's own mapping, counts are numbers and zeros are written.

#pragma once

#include <span>
#include <string>

#include "absl/strings/string_view.h"
#include "client/render/rows.h"
#include "google/protobuf/message.h"

namespace memd {

// Fields keep their names in the .proto. Times are RFC 3339, durations are seconds, and enums are in lower case
// without their prefix.
std::string ToJson(const google::protobuf::Message& message, bool indented = false);

// The same without its closing brace, for more members to follow.
std::string OpenJson(const google::protobuf::Message& message);

// An object with a member for each heading. An unknown number is null.
std::string ToJson(std::span<const Heading> headings, std::span<const absl::string_view> cells);

std::string JsonString(absl::string_view text);

// The fields of its `summary`, and then its others.
std::string ReportJson(const google::protobuf::Message& report);
// Its `rows`, with a column for each of their fields that is no message itself.
void WriteCsv(const google::protobuf::Message& report, Console& console);

}  // namespace memd
