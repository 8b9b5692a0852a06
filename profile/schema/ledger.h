// Works on every counter of a ledger, so that a new counter is one line of window.proto.

#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "proto/window.pb.h"

namespace memd {

v1::Ledger& operator+=(v1::Ledger& sum, const v1::Ledger& more);

// Each counter's name and value, in the order of the message.
std::vector<std::pair<std::string, uint64_t>> Counters(const v1::Ledger& ledger);

}  // namespace memd
