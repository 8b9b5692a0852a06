// Measures as the API carries them.

#pragma once

#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

// It takes those of memd 0.3 too, which have only the first eight fields.
Measures FromProto(const v1::Measures& proto);
v1::Measures ToProto(const Measures& measures);
// The same into a message that is used again, which spares an allocation.
void WriteProto(const Measures& measures, v1::Measures& proto);

}  // namespace memd
