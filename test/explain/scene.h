// A made-up host whose samples a test spells out, second by second.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "profile/query/backend.h"

namespace memd::fixtures {

class Scene {
 public:
  static constexpr int64_t kSeconds = 60;

  // `source` is such as "spe" or "timer".
  explicit Scene(const std::string& source, const std::string& host = "db-1");

  struct Samples {
    // "KEY=VALUE" pairs, separated by spaces. By default they are loads of the workload "db" from its heap.
    std::string values;
    uint64_t per_second = 100;
    uint64_t cycles = 0;  // 0 if they have no latency.
    int64_t from_second = 0;
    int64_t until_second = kSeconds;
  };
  Scene& Add(Samples samples);

  // Makes the ledger say that a workload keeps this many CPUs busy.
  Scene& SetCpus(const std::string& workload, double cpus);

  // Its first second is at kMidnight.
  std::unique_ptr<Backend> Open() const;

 private:
  v1::Source source_;
  std::vector<Samples> samples_;
  v1::Ledger ledger_;  // Of one second, without its samples.
};

}  // namespace memd::fixtures
