// One host's answer, kept until it is whole. As messages, its rows would take several allocations each.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

class HostAnswer {
 public:
  // Adds the next part of the stream.
  void Append(const v1::Answer& part);

  const v1::Summary& summary() const { return summary_; }
  v1::Summary& summary() { return summary_; }
  // `visit` may change the list of values that it is given.
  void ForEachRow(absl::FunctionRef<void(std::vector<absl::string_view>& values, const Measures&)> visit) const;

 private:
  struct Row {
    Measures measures;
    int value_count;
  };

  v1::Summary summary_;
  std::vector<Row> rows_;
  // The values of all rows, one after the other.
  std::string text_;
  std::vector<uint32_t> value_bytes_;
};

}  // namespace memd
