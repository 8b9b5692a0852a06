// Profiler.Collect.

#pragma once

#include "daemon/serve/rpc.h"
#include "proto/memd.pb.h"

namespace memd {

absl::Status CollectWindows(const v1::CollectRequest& request, Stream<v1::CollectResponse>& stream);

}  // namespace memd
