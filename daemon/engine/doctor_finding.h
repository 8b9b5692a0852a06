// One line of what `memctl doctor` prints.

#pragma once

#include <cstdint>
#include <string>

namespace memd {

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

}  // namespace memd
