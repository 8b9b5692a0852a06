// Single samples, on their way from the pipeline to those who list them.

#pragma once

#include <cstddef>

#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/tally.h"
#include "daemon/serve/sample_tap.h"

namespace memd {

// Makes `plan` list samples with every key while `tap` has readers. `worker_bytes` is what a thread's tallies may take.
void PlanListing(size_t worker_bytes, const SampleTap& tap, Plan& plan);

// Names the samples that `delivery` lists, and gives them to the tap's readers.
void PublishListed(const Delivery& delivery, const Plan& plan, Symbolizer& symbolizer, SampleTap& tap);

}  // namespace memd
