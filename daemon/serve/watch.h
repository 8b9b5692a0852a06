// Profiler.Watch, for a stream that follows the windows.

#pragma once

#include "daemon/serve/rpc.h"
#include "proto/memd.pb.h"

namespace memd {

absl::Status FollowWindows(const v1::WatchRequest& request, Stream<v1::WatchResponse>& stream);

}  // namespace memd
