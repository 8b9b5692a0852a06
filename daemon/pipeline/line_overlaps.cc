#include "daemon/pipeline/line_overlaps.h"

#include <algorithm>
#include <bit>

#include "base/bits.h"

namespace memd {
namespace {

// A tick is 8 ms, in which a busy thread has a sample or two.
constexpr int kTickBits = 23;
constexpr uint64_t kReachTicks = 4;
// Two seconds of a few dozen lines, in 200 KiB.
constexpr int kSlotBits = 13;

}  // namespace

uint64_t LineOverlaps::IdOf(uint64_t line, uint64_t tick) {
  return (std::rotl(line * kHashMultiplier, 32) ^ tick) * kHashMultiplier;
}

const std::array<LineOverlaps::User, 2>& LineOverlaps::UsersAt(uint64_t line, uint64_t tick) const {
  static constexpr std::array<User, 2> kNobody{};
  const uint64_t id = IdOf(line, tick);
  const Slot& slot = slots_[id >> (64 - kSlotBits)];
  return slot.id == id ? slot.users : kNobody;
}

bool LineOverlaps::WasThere(uint32_t tid, uint64_t line, uint64_t first_tick) const {
  for (uint64_t tick = first_tick; tick != first_tick + kReachTicks; ++tick) {
    if (std::ranges::count(UsersAt(line, tick), tid, &User::tid) > 0) return true;
  }
  return false;
}

bool LineOverlaps::Note(uint64_t line, uint64_t time_ns, User user) {
  if (slots_.empty()) slots_.resize(Bit(kSlotBits));
  const uint64_t now = time_ns >> kTickBits;
  const uint64_t id = IdOf(line, now);
  Slot& slot = slots_[id >> (64 - kSlotBits)];
  if (slot.id != id) slot = {id, {user}};
  if (slot.users[0].tid != user.tid) slot.users[1] = user;

  for (uint64_t tick = now - kReachTicks; tick != now; ++tick) {
    for (const User other : UsersAt(line, tick)) {
      if (other.tid == 0 || other.tid == user.tid || other.cpu == user.cpu) continue;
      if (WasThere(other.tid, line, now + 1) || WasThere(user.tid, line, tick - kReachTicks)) return true;
    }
  }
  return false;
}

}  // namespace memd
