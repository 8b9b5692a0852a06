// A daemon on another host is only as trustworthy as that host. This makes its replies safe to print and to index.

#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "proto/memd.pb.h"

namespace memd {

// At any depth. Fields of bytes stay as they are.
void MakeTextPrintable(google::protobuf::Message& reply);

// Fails unless each row has a value for each key of `request`.
absl::Status CheckRows(const v1::Answer& answer, const v1::QueryRequest& request);

}  // namespace memd
