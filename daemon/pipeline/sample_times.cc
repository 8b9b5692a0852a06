#include "daemon/pipeline/sample_times.h"

#include "base/hot.h"

namespace memd {

MEMD_HOT SampleTimes SampleTimes::Of(const uint64_t* each, size_t count) {
  uint64_t first_ns = ~uint64_t{0};
  uint64_t last_ns = 0;
  for (size_t i = 0; i < count; ++i) {
    first_ns = each[i] < first_ns ? each[i] : first_ns;
    last_ns = each[i] > last_ns ? each[i] : last_ns;
  }
  return {each, first_ns, last_ns};
}

}  // namespace memd
