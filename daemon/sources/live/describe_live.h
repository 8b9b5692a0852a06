// What to tell users about the events that are open on this machine.

#pragma once

#include "daemon/kernel/machine.h"
#include "daemon/sources/live/cpu_set.h"
#include "decoders/topology.h"
#include "proto/memd.pb.h"

namespace memd {

v1::Source DescribeLive(const CpuSet& cpus, const Machine& machine, const Topology& topology);

}  // namespace memd
