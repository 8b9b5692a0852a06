#include "client/backends/replies.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/printable.h"
#include "profile/schema/abilities.h"

namespace memd {

void NormalizeReply(google::protobuf::Message& reply) {
  using google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *reply.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(reply, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_text = field->type() == FieldDescriptor::TYPE_STRING;
    const bool is_message = field->type() == FieldDescriptor::TYPE_MESSAGE;
    if (!field->is_repeated()) {
      if (is_text) access.SetString(&reply, field, Printable(access.GetString(reply, field)));
      if (is_message) NormalizeReply(*access.MutableMessage(&reply, field));
      continue;
    }
    // Nearly all text is in rows, for which reflection would be slow.
    if (field->message_type() == v1::Row::descriptor()) {
      for (int i = 0, size = access.FieldSize(reply, field); i < size; ++i) {
        auto* const row = static_cast<v1::Row*>(access.MutableRepeatedMessage(&reply, field, i));
        std::ranges::for_each(*row->mutable_values(), MakePrintable);
      }
      continue;
    }
    for (int i = 0, size = access.FieldSize(reply, field); i < size; ++i) {
      if (is_text) access.SetRepeatedString(&reply, field, i, Printable(access.GetRepeatedString(reply, field, i)));
      if (is_message) NormalizeReply(*access.MutableRepeatedMessage(&reply, field, i));
    }
  }
  auto* source = google::protobuf::DynamicCastToGenerated<v1::Source>(&reply);
  if (source != nullptr && !source->has_abilities()) FillAbilities(*source);
}

absl::Status CheckRows(const v1::Answer& answer, const v1::QueryRequest& request) {
  // memd 0.3 takes such a filter for one with an empty value. It is the only version without `row_samples`.
  const auto is_new = [](const v1::Filter& filter) { return filter.has_pattern() || filter.has_exclude(); };
  if (answer.has_summary() && !answer.summary().has_row_samples() && std::ranges::any_of(request.filters(), is_new))
    return absl::FailedPreconditionError("this daemon is too old for * and != in filters; upgrade it");
  const auto keys = std::ssize(absl::flat_hash_set<absl::string_view>(request.keys().begin(), request.keys().end()));
  if (std::ranges::all_of(answer.rows(), [&](const v1::Row& row) { return row.values_size() == keys; }))
    return absl::OkStatus();
  return absl::DataLossError("the daemon sent rows that do not answer the question; see what is running there");
}

}  // namespace memd
