// The times that a request names.

#pragma once

#include "base/times.h"
#include "proto/memd.pb.h"

namespace memd {

// The time that `moment` means at `now`, or `unset` if it is empty.
inline absl::Time Resolve(const v1::Moment& moment, absl::Time now, absl::Time unset) {
  if (moment.has_time()) return FromProto(moment.time());
  return moment.has_ago() ? now - FromProto(moment.ago()) : unset;
}

}  // namespace memd
