#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "proto/memd.pb.h"

namespace memd {

// "sampling", "paused" and so on.
inline std::string StateName(v1::Status::State state) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Status::State_Name(state), "STATE_"));
}

}  // namespace memd
