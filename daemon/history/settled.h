// Gives a collector each sample once, from windows that will never change.

#pragma once

#include <vector>

#include "daemon/history/history.h"
#include "proto/memd.pb.h"

namespace memd {

// The durable windows, other than seconds, that have samples from after `position`, in the order in which to take
// them. A long one stands in for its parts only if some are gone, and may then have samples from before, too.
std::vector<WindowPtr> SettledAfter(const History& history, const v1::Position& position);

// Moves `position` past one of those.
void Advance(v1::Position& position, const Window& window);

}  // namespace memd
