// What memd and memctl agree on outside the .proto files.

#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace memd {

inline constexpr absl::string_view kVersion = "0.3.0";

inline constexpr absl::string_view kDefaultRunDir = "/run/memd";
inline constexpr absl::string_view kDefaultStateDir = "/var/lib/memd";
inline constexpr absl::string_view kReadSocket = "memd.sock";
inline constexpr absl::string_view kAdminSocket = "admin.sock";
// For a target without one.
inline constexpr uint16_t kDefaultPort = 7641;

}  // namespace memd
