#include "client/render/json.h"

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/times.h"

namespace memd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

Json Convert(const Message& message);

// The types that memd.v1 uses.
Json ConvertSingle(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  if (field->has_presence() && !get.HasField(message, field)) return {};
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_UINT32:
      return get.GetUInt32(message, field);
    case FieldDescriptor::CPPTYPE_UINT64:
      return get.GetUInt64(message, field);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return get.GetDouble(message, field);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return get.GetFloat(message, field);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get.GetBool(message, field);
    case FieldDescriptor::CPPTYPE_STRING:
      return get.GetString(message, field);
    case FieldDescriptor::CPPTYPE_ENUM: {
      const std::string& name = get.GetEnum(message, field)->name();
      return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
    }
    default:
      return Convert(get.GetMessage(message, field));
  }
}

Json ConvertRepeated(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  Json array = Json::array();
  for (int i = 0; i < get.FieldSize(message, field); ++i) {
    array.push_back(field->cpp_type() == FieldDescriptor::CPPTYPE_STRING
                        ? Json(get.GetRepeatedString(message, field, i))
                        : Convert(get.GetRepeatedMessage(message, field, i)));
  }
  return array;
}

Json Convert(const Message& message) {
  if (const auto* time = dynamic_cast<const google::protobuf::Timestamp*>(&message)) {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", FromProto(*time), absl::UTCTimeZone());
  }
  if (const auto* duration = dynamic_cast<const google::protobuf::Duration*>(&message)) {
    return absl::ToDoubleSeconds(FromProto(*duration));
  }
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    object[field->name()] = field->is_repeated() ? ConvertRepeated(message, field) : ConvertSingle(message, field);
  }
  return object;
}

std::string Dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

}  // namespace

std::string ToJson(const Message& message, bool indented) { return Dump(Convert(message), indented ? 2 : -1); }

std::string ReportJson(const Message& report) {
  Json rest = Convert(report);
  Json object = rest.at("summary");
  rest.erase("summary");
  object.update(rest);
  return Dump(object, -1);
}

void WriteCsv(const Message& report, Console& console) {
  const FieldDescriptor* list = report.GetDescriptor()->FindFieldByName("rows");
  std::vector<Heading> headings;
  for (int i = 0; i < list->message_type()->field_count(); ++i) {
    const FieldDescriptor* field = list->message_type()->field(i);
    if (field->message_type() == nullptr)
      headings.push_back({field->name(), field->cpp_type() != FieldDescriptor::CPPTYPE_STRING});
  }
  const std::unique_ptr<RowWriter> writer = NewCsvWriter(headings, console);
  for (const Json& row : ConvertRepeated(report, list)) {
    std::vector<std::string> cells;
    for (const Heading& heading : headings) {
      const Json& value = row.at(heading.name);
      if (value.is_array()) {
        cells.push_back(absl::StrJoin(value.get<std::vector<std::string>>(), "  "));
      } else if (value.is_number_float()) {
        cells.push_back(absl::StrCat(value.get<double>()));
      } else {
        cells.push_back(value.is_string() ? value.get<std::string>() : (value.is_null() ? "" : value.dump()));
      }
    }
    writer->Add(cells);
  }
  writer->Flush();
}

std::string OpenJson(const Message& message) {
  std::string object = ToJson(message);
  object.pop_back();
  return object;
}

std::string ToJson(std::span<const Heading> headings, std::span<const absl::string_view> cells) {
  std::string object = "{";
  for (size_t i = 0; i < cells.size(); ++i) {
    absl::StrAppend(&object, i == 0 ? "\"" : ",\"", headings[i].name, "\":");
    absl::StrAppend(
        &object, !headings[i].is_number ? JsonString(cells[i]) : (cells[i].empty() ? "null" : std::string(cells[i])));
  }
  return object + "}";
}

std::string JsonString(absl::string_view text) { return Dump(std::string(text), -1); }

}  // namespace memd
