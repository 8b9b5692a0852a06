// Plays a recording as if it were happening now.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "daemon/kernel/clock.h"
#include "daemon/sources/recording.h"
#include "daemon/sources/source.h"

namespace memd {

// Reads ahead as far as it takes to settle the present second, and never settles a second before it is over.
class ReplaySource final : public Source {
 public:
  struct Options {
    std::string path = {};
    std::optional<spe::SourceTable> spe_table = {};
    // The times of the recording's first and last sample.
    uint64_t first_ns = 0;
    uint64_t last_ns = 0;
    double speed = 1;
    absl::Time start = {};
    // Plays the first pass at once, into the seconds before `start`.
    bool ends_now = false;
    bool loop = false;
    // How much of the recording an earlier run has stored.
    absl::Duration played = {};
  };

  ReplaySource(Options options, Clock& clock);

  absl::StatusOr<Round> NextRound() override;
  v1::Source Describe() const override;

  // How much of the recording has been played by `time`. Any thread may ask.
  absl::Duration PlayedBy(absl::Time time) const { return options_.played + (time - resumed_) * options_.speed; }

 private:
  absl::StatusOr<Round> Read();

  const Options options_;
  Clock& clock_;
  const absl::Duration length_;  // Of one pass.
  const absl::Time resumed_;     // Where `played` ends.
  absl::Time pass_start_;
  std::unique_ptr<RecordingSource> recording_;
  bool pass_is_read_ = false;
  absl::Time read_until_ = absl::InfinitePast();
};

}  // namespace memd
