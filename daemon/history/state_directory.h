// The directory that holds history.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace memd {

// Opens history/ under `state_dir`, making both if need be, and locks it for as long as the descriptor is open. Fails
// with ALREADY_EXISTS if another daemon has the lock.
absl::StatusOr<Fd> ClaimHistoryDirectory(const std::string& state_dir);

// Gives this process's user the history that a memd of another user has left, as when a pod follows the package.
// That takes CAP_CHOWN. It changes nothing while that memd runs, or where there is no such history.
void TakeOverHistory(const std::string& state_dir);

}  // namespace memd
