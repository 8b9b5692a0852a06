// Converts between the API's times and Abseil's.

#pragma once

#include "absl/time/time.h"
#include "proto/memd.pb.h"

namespace memd {

inline absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

inline absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

inline google::protobuf::Duration ToProto(absl::Duration duration) {
  google::protobuf::Duration proto;
  proto.set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  proto.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration)));
  return proto;
}

inline google::protobuf::Timestamp ToProto(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Timestamp proto;
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return proto;
}

// The time that `moment` means at `now`, or `unset` if it is empty.
inline absl::Time Resolve(const v1::Moment& moment, absl::Time now, absl::Time unset) {
  if (moment.has_time()) return FromProto(moment.time());
  return moment.has_ago() ? now - FromProto(moment.ago()) : unset;
}

}  // namespace memd
