#include "daemon/kernel/event_io.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace memd {
namespace {

absl::Status Checked(int result, absl::string_view what) {
  return result < 0 ? ErrnoStatus(errno, what) : absl::OkStatus();
}

}  // namespace

void Mapped::Unmap::operator()(uint8_t* memory) const { munmap(memory, size); }

EventIo::EventIo() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

size_t EventIo::page_bytes() const { return getpagesize(); }

absl::StatusOr<Mapped> EventIo::Map(const Fd& event, size_t offset, size_t size) {
  // Writable, or the kernel would overwrite what has not been read.
  void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), static_cast<off_t>(offset));
  if (memory == MAP_FAILED) return ErrnoStatus(errno, kMappingRing);
  return Mapped(memory, size);
}

absl::Status EventIo::SetEnabled(const Fd& event, bool enabled) {
  return Checked(ioctl(event.get(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0), "switching an event");
}

absl::Status EventIo::SetPeriod(const Fd& event, uint64_t period) {
  return Checked(ioctl(event.get(), PERF_EVENT_IOC_PERIOD, &period), "setting the period");
}

absl::Status EventIo::EnableFor(const Fd& event, uint32_t samples) {
  return Checked(ioctl(event.get(), PERF_EVENT_IOC_REFRESH, samples), "arming an event");
}

absl::Status EventIo::MoveWatchpoint(const Fd& event, perf::Attr attr) {
  return Checked(ioctl(event.get(), PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attr), "moving a watchpoint");
}

absl::Status EventIo::SetOutput(const Fd& event, const Fd& owner) {
  return Checked(ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, owner.get()), "sharing a ring");
}

absl::StatusOr<EventCounts> EventIo::Read(const Fd& event) {
  std::array<uint64_t, 4> words{};
  const ssize_t size = read(event.get(), words.data(), sizeof(words));
  if (size <= 0) return ErrnoStatus(size == 0 ? ENODEV : errno, "reading an event");
  return EventCounts{words[0], words[1], words[2], words[3]};
}

std::vector<int> EventIo::Wait(std::span<const int> events, absl::Duration timeout) {
  std::vector<pollfd> polled = {{wake_.get(), POLLIN, 0}};
  for (const int event : events) polled.push_back({event, POLLIN, 0});
  const timespec limit = absl::ToTimespec(std::max(timeout, absl::ZeroDuration()));
  ppoll(polled.data(), polled.size(), &limit, nullptr);
  if (eventfd_t wakes = 0; polled.front().revents != 0) eventfd_read(wake_.get(), &wakes);
  std::vector<int> failed;
  for (const pollfd& each : polled) {
    if ((each.revents & ~POLLIN) != 0) failed.push_back(each.fd);
  }
  return failed;
}

void EventIo::Wake() { eventfd_write(wake_.get(), 1); }

uint32_t EventIo::CauseComm() {
  constexpr size_t kCommBytes = 16;  // The kernel's limit, with the NUL.
  std::array<char, kCommBytes> name{};
  prctl(PR_GET_NAME, name.data());
  prctl(PR_SET_NAME, name.data());
  return gettid();
}

}  // namespace memd
