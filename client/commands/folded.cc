#include "client/commands/folded.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/views/call_tree.h"
#include "profile/schema/measures_proto.h"
#include "profile/schema/stack_text.h"

namespace memd {

absl::Status WriteFolded(const Question& question, Backend& backend, Console& console) {
  v1::QueryRequest query = question.query;
  query.clear_keys();
  for (const std::string& name : question.query.keys()) {
    ASSIGN_OR_RETURN(const Key* const key, FindKey(name));
    if (key->kind != Key::Kind::kStack) query.add_keys(name);
  }
  query.add_keys("stack");

  v1::Summary summary;
  uint64_t rows = 0;
  RETURN_IF_ERROR(backend.Query(query, [&](const v1::Answer& part, bool /*last*/) {
    if (part.has_summary()) summary = part.summary();
    RETURN_IF_ERROR(CheckHasStacks(summary.source()));
    const Measures total = FromProto(summary.total());
    for (const v1::Row& row : part.rows()) {
      ++rows;
      // Where the cost is latency, a store has none.
      const uint64_t cost = FromProto(row.measures()).CostWithin(total);
      if (cost == 0 || row.values().empty()) continue;
      std::string outer;
      for (int i = 0; i + 1 < row.values_size(); ++i) AppendFrame(row.values(i), outer);
      if (!outer.empty()) outer.push_back(kFrameSeparator);
      console.Write(outer);
      console.Write(*row.values().rbegin());
      console.Write(absl::StrCat(" ", cost, "\n"));
    }
    return console.Flush();
  }));
  WriteSummary(summary, rows, Format::kCsv, console);
  return absl::OkStatus();
}

}  // namespace memd
