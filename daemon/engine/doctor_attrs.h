// Notes which perf events the doctor asked the kernel for, for a bug report.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/mutex.h"
#include "daemon/engine/doctor_finding.h"
#include "daemon/kernel/opener.h"

namespace memd {

class AttrLog final : public DirectOpener {
 public:
  // `opener` opens the events, and must outlive this.
  explicit AttrLog(Opener& opener) : opener_(opener) {}

  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;

  // One for each event: the last attr that the kernel took for it, or else the last that it refused.
  std::vector<Finding> Findings() const;

 private:
  struct Attempt {
    perf::Attr attr;
    bool is_in_group = false;
    absl::Status status = absl::UnknownError("not tried");
  };

  Opener& opener_;
  mutable Mutex mutex_;
  // By type and config, and whether it reports context switches.
  std::map<std::tuple<uint32_t, uint64_t, bool>, Attempt> attempts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace memd
