#include "profile/query/answer_sum.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace memd {

AnswerSum::AnswerSum(const KeyList& keys) : keys_(keys), rows_(KeyList(keys.size(), KeyNamed("comm"))) {}

void AnswerSum::Add(std::span<const absl::string_view> values, const Measures& measures) {
  absl::InlinedVector<Code, 16> codes;
  for (const absl::string_view value : values) {
    // Of `op` and a few other keys, "other" is a value like any.
    const bool is_listed = std::ranges::count(keys_[codes.size()]->values, value) > 0;
    codes.push_back(is_listed ? rows_.Intern(value) : InternPrinted(value, rows_));
  }
  rows_.Add(codes, measures);
}

absl::Status AnswerSum::Finish(v1::Summary summary, uint32_t limit, AnswerSink sink) const {
  summary.clear_keys();
  for (const Key* key : keys_) summary.add_keys(std::string(key->name));
  return SendRanked(rows_, std::move(summary), limit, sink);
}

}  // namespace memd
