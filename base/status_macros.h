// Passes an error on to the caller.

#pragma once

#include <utility>

#include "absl/status/status.h"

// Returns `expression`, an absl::Status, unless it is OK.
#define RETURN_IF_ERROR(...)                                                                \
  do {                                                                                      \
    if (absl::Status macro_status = (__VA_ARGS__); !macro_status.ok()) return macro_status; \
  } while (false)

// ASSIGN_OR_RETURN(const Fd file, Open(path)) takes the value of an absl::StatusOr, or returns its error.
#define ASSIGN_OR_RETURN(target, ...) MEMD_ASSIGN_OR_RETURN(MEMD_JOIN(macro_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MEMD_ASSIGN_OR_RETURN(result, target, ...) \
  auto result = (__VA_ARGS__);                     \
  if (!result.ok()) return result.status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define MEMD_JOIN(a, b) MEMD_JOIN_EXPANDED(a, b)
#define MEMD_JOIN_EXPANDED(a, b) a##b
