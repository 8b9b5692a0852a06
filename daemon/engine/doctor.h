// What this machine can sample, found with the daemon's own checks but without a daemon.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "profile/query/query.h"

namespace memd {

class Machine;
class ResolverLink;
struct Kernel;

struct Finding {
  enum class Verdict : uint8_t {
    kOk,
    kLimit,    // memd works, but could tell more.
    kProblem,  // It would collect nothing.
    kSkipped,
  };

  std::string check;
  Verdict verdict;
  std::string detail;
  std::string fix = {};
};

// As the calling process. The first form is for this machine.
std::vector<Finding> Examine();
std::vector<Finding> Examine(const Machine& machine, Kernel kernel, ResolverLink& resolver,
                             uint64_t memlock_limit_bytes, uint64_t file_limit);

// Samples this machine densely with its best source while `work` runs, and answers `request` about that time.
absl::Status SampleDuring(absl::FunctionRef<void()> work, const v1::QueryRequest& request, AnswerSink sink);

}  // namespace memd
