// What each source can tell. This is the only place outside a source that knows sources by name.

#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "profile/schema/keys.h"
#include "proto/memd.pb.h"

namespace memd {

// Sets `abilities` from the rest of `source`. Sources call it, and so do readers of what memd 0.3 stored or sent.
void FillAbilities(v1::Source& source);

// False for a key that is unknown in every sample of the source. A view leaves its column out.
bool CanTell(const v1::Abilities& abilities, const Key* key);

// "this source (page faults) cannot tell WHAT; that takes NEEDS"
absl::Status CannotTell(const v1::Abilities& abilities, absl::string_view what, absl::string_view needs);

// Whether the samples of two sources may be added up or compared. The error says how the sources differ.
absl::Status CheckAlike(const v1::Source& a, const v1::Source& b);

}  // namespace memd
