// Two threads that use one line do not contend for it if they take turns, as on a stack that is used again. A timer
// cannot see the line move between cores, but it can see that their samples interleave in time.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace memd {

// Serves one thread. Samples may come in any order, as long as they are no more than a few seconds apart.
class LineOverlaps {
 public:
  struct User {
    uint32_t tid = 0;
    uint32_t cpu = 0;
  };

  // Returns whether this sample completes a pattern A, B, A on the line within some 60 ms, with A and B on different
  // CPUs.
  bool Note(uint64_t line, uint64_t time_ns, User user);

 private:
  // The first thread that was seen on one line in a few milliseconds, and the latest other one.
  struct Slot {
    uint64_t id = 0;
    std::array<User, 2> users{};
  };

  static uint64_t IdOf(uint64_t line, uint64_t tick);
  const std::array<User, 2>& UsersAt(uint64_t line, uint64_t tick) const;
  // Within a few ticks from `first_tick` on.
  bool WasThere(uint32_t tid, uint64_t line, uint64_t first_tick) const;

  std::vector<Slot> slots_;  // A cache, made when it is first needed.
};

}  // namespace memd
