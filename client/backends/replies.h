// A daemon on another host is only as trustworthy as that host. This makes its replies safe to print and to index.

#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "proto/memd.pb.h"

namespace memd {

// Makes text printable at any depth, and fills in the abilities that memd 0.3 does not send. Fields of bytes stay as
// they are.
void NormalizeReply(google::protobuf::Message& reply);

// Fails unless each row has a value for each key of `request`, and the daemon has understood its filters.
absl::Status CheckRows(const v1::Answer& answer, const v1::QueryRequest& request);

}  // namespace memd
