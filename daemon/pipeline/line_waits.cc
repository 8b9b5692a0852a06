#include "daemon/pipeline/line_waits.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace memd {
namespace {

constexpr uint64_t kLineBytes = Feedback::SuspectLine::kBytes;
constexpr int kSeenOnceBits = 12;
// Far more than can have time worth a look, and a bound on memory.
constexpr size_t kMaxEntries = 4096;
constexpr size_t kMaxSuspects = 16;
// Of the other processes that map a suspect line of shared memory, the busiest are watched.
constexpr size_t kMaxOtherProcesses = 8;
// Noted time decays exponentially with this time constant, and so halves in about 1.4 s.
constexpr double kFadingNs = 2e9;
// One or two samples on a line are chance, and half a percent of a core is not worth watchpoints.
constexpr double kLeastSamples = 2.5, kLeastCores = 0.005;
// Less than this is left of a single sample after six seconds.
constexpr double kForgottenSamples = 0.05;

}  // namespace

void LineWaits::NoteProcess(uint32_t pid) {
  if (samples_by_pid_.size() < kMaxEntries) ++samples_by_pid_[pid];
}

bool LineWaits::Note(Place place, uint32_t pid, uint64_t address, uint64_t cpu_ns) {
  const Key key(place.space, place.offset / kLineBytes * kLineBytes);
  const uint64_t hash = (std::rotl(key.first, 48) ^ key.second) * kHashMultiplier;
  if (seen_once_.empty()) seen_once_.resize(Bit(kSeenOnceBits));
  if (std::exchange(seen_once_[hash >> (64 - kSeenOnceBits)], hash) != hash || lines_.size() == kMaxEntries)
    return false;
  Line& line = lines_[key];
  line = {line.cpu_ns + static_cast<double>(cpu_ns), line.samples + 1, place.is_shared, pid,
          address / kLineBytes * kLineBytes};
  return true;
}

void LineWaits::TakeAll(LineWaits& worker) {
  for (const auto& [key, more] : worker.lines_) {
    if (lines_.size() == kMaxEntries && !lines_.contains(key)) continue;
    Line& line = lines_[key];
    line = {line.cpu_ns + more.cpu_ns, line.samples + more.samples, more.is_shared, more.pid, more.address};
  }
  for (const auto& [pid, samples] : worker.samples_by_pid_) {
    if (samples_by_pid_.size() < kMaxEntries) samples_by_pid_[pid] += samples;
  }
  worker.lines_.clear();
  worker.samples_by_pid_.clear();
}

std::vector<Feedback::SuspectLine> LineWaits::Suspects(uint64_t now_ns, const HostModel& model) {
  std::vector<std::pair<Key, Line>> ranked;
  for (const auto& [key, line] : lines_) {
    if (line.samples >= kLeastSamples && line.cpu_ns >= kLeastCores * kFadingNs) ranked.emplace_back(key, line);
  }
  std::ranges::sort(ranked, std::greater(), [](const auto& entry) { return entry.second.cpu_ns; });
  ranked.resize(std::min(ranked.size(), kMaxSuspects));
  std::vector<Feedback::SuspectLine> suspects;
  for (const auto& [key, line] : ranked) {
    const Feedback::SuspectLine suspect{line.pid, line.address, line.cpu_ns / kFadingNs, line.is_shared};
    suspects.push_back(suspect);
    if (line.is_shared) AddOtherProcesses(key, suspect, now_ns, model, suspects);
  }

  const uint64_t before_ns = std::exchange(faded_at_ns_, now_ns);
  const double left =
      before_ns == 0 || now_ns < before_ns ? 1 : std::exp(-static_cast<double>(now_ns - before_ns) / kFadingNs);
  for (auto& [key, line] : lines_) {
    line.cpu_ns *= left;
    line.samples *= left;
  }
  for (auto& [pid, samples] : samples_by_pid_) samples *= left;
  absl::erase_if(lines_, [](const auto& entry) { return entry.second.samples < kForgottenSamples; });
  absl::erase_if(samples_by_pid_, [](const auto& entry) { return entry.second < kForgottenSamples; });
  return suspects;
}

// A writer that never waits has no sample on the line, and may have the memory at another address.
void LineWaits::AddOtherProcesses(const Key& key, const Feedback::SuspectLine& line, uint64_t now_ns,
                                  const HostModel& model, std::vector<Feedback::SuspectLine>& suspects) const {
  constexpr size_t kMaxSearchedProcesses = 64;
  std::vector<std::pair<uint32_t, double>> busiest(samples_by_pid_.begin(), samples_by_pid_.end());
  std::ranges::sort(busiest, std::greater(), [](const auto& entry) { return entry.second; });
  busiest.resize(std::min(busiest.size(), kMaxSearchedProcesses));
  size_t added = 0;
  for (const auto& [pid, samples] : busiest) {
    const AddressSpace* const space = model.FindTask(pid, pid, now_ns).space;
    if (space == nullptr) continue;
    for (const uint64_t address : space->AddressesOf(static_cast<ObjectId>(~key.first), key.second)) {
      if (pid == line.pid && address == line.address) continue;
      if (added++ == kMaxOtherProcesses) return;
      suspects.push_back({pid, address, line.cores, /*shared=*/true});
    }
  }
}

}  // namespace memd
