// Stops the program on a broken invariant, and says which. Debian 12's Abseil has no CHECK of its own.

#pragma once

#include <cstdio>
#include <cstdlib>

#define CHECK(condition) ((condition) ? void() : ::memd::FailCheck(__FILE__, __LINE__, #condition))

namespace memd {

[[noreturn]] inline void FailCheck(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace memd
