#include "client/backends/host_answer.h"

#include <algorithm>

#include "profile/schema/measures_proto.h"

namespace memd {

void HostAnswer::Append(const v1::Answer& part) {
  if (part.has_summary()) {
    summary_.MergeFrom(part.summary());
    constexpr uint64_t kMostReserved = 1 << 14;  // The count is only the host's word.
    rows_.reserve(std::min<uint64_t>(summary_.row_count(), kMostReserved));
  }
  for (const v1::Row& row : part.rows()) {
    rows_.push_back({FromProto(row.measures()), row.values_size()});
    for (const std::string& value : row.values()) {
      text_ += value;
      value_bytes_.push_back(value.size());
    }
  }
}

void HostAnswer::ForEachRow(absl::FunctionRef<void(std::vector<absl::string_view>&, const Measures&)> visit) const {
  const char* text = text_.data();
  auto bytes = value_bytes_.begin();
  std::vector<absl::string_view> values;
  for (const Row& row : rows_) {
    values.clear();
    for (int i = 0; i < row.value_count; ++i) text += values.emplace_back(text, *bytes++).size();
    visit(values, row.measures);
  }
}

}  // namespace memd
