// Adds up several hosts' answers to one question.

#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "client/backends/host_answer.h"
#include "profile/query/answer_sum.h"

namespace memd {

class HostSum {
 public:
  // `keys` may have `host` among them, which the hosts' own rows lack.
  explicit HostSum(const KeyList& keys) : keys_(keys), rows_(keys) {}

  // `answers` are one host's, for consecutive times.
  void Add(const std::string& host, std::span<const HostAnswer> answers);

  // Fails if a sum has overflowed.
  absl::StatusOr<v1::Summary> Summary() const;
  const AnswerSum& rows() const { return rows_; }

 private:
  void AddSource(const v1::Source& source);
  void AddTimes(const v1::Summary& summary);

  KeyList keys_;
  AnswerSum rows_;
  v1::Summary summary_;
  std::map<std::string, std::vector<std::string>> warned_hosts_;  // By warning.
  bool has_overflowed_ = false;
};

}  // namespace memd
