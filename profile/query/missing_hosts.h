// Tells in an answer's summary which hosts of a fleet it lacks.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/memd.pb.h"

namespace memd {

// "db-1, db-2, db-3 and 40 more"
std::string SomeNames(const std::vector<std::string>& names);

// `summary.hosts` is the number that answered. Lists the others, warns of them, and names the source "48 of 50 hosts".
void NoteMissingHosts(std::span<const v1::MissingHost> missing, v1::Summary& summary);

}  // namespace memd
