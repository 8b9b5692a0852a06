#include "daemon/sources/timer/page_lookup.h"

#include <sys/ioctl.h>

#include <cerrno>
#include <utility>

#include "base/bits.h"

namespace memd {
namespace {

constexpr absl::Duration kCloseUnusedAfter = absl::Seconds(10);
constexpr size_t kMaxProcesses = 1024;
// Opening a pagemap costs as much as resolving dozens of samples, which a short-lived process never has.
constexpr int kSamplesBeforeOpening = 3;

// The PAGEMAP_SCAN request of Linux 6.7, which installed headers may lack.
constexpr uint64_t kScanPresent = Bit(3), kScanHuge = Bit(6);
struct ScannedRun {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t categories = 0;
};
struct Scan {
  uint64_t size = sizeof(Scan);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t stopped_at = 0;
  ScannedRun* runs = nullptr;
  uint64_t max_runs = 1;
  uint64_t max_pages = 0;
  uint64_t inverted = 0;
  uint64_t required = kScanPresent;
  uint64_t any_of = 0;
  uint64_t reported = kScanHuge;
};
constexpr auto kPagemapScan = _IOWR('f', 16, Scan);

// Of a word of pagemap, and of a word of kpageflags.
constexpr uint64_t kPresent = Bit(63), kFrameMask = LowBits(55);
constexpr uint64_t kTailFlag = Bit(16), kHugetlbFlag = Bit(17), kTransparentHugeFlag = Bit(22);

std::optional<uint64_t> WordAt(const Fd& file, uint64_t index) {
  uint64_t word = 0;
  const bool ok = pread(file.get(), &word, sizeof(word), static_cast<off_t>(index * sizeof(word))) == sizeof(word);
  return ok ? std::optional(word) : std::nullopt;
}

}  // namespace

// A huge page takes the place of one page of 8-byte entries.
PageLookup::PageLookup(Inspector& inspector, uint64_t page_bytes, bool may_scan)
    : inspector_(inspector),
      page_bytes_(page_bytes),
      huge_bytes_(page_bytes * (page_bytes / sizeof(uint64_t))),
      may_scan_(may_scan) {}

void PageLookup::Fill(bool physical, ResolvedSample& sample) {
  if (!may_scan_ && frames_are_hidden_) return;
  if (processes_.size() >= kMaxProcesses && !processes_.contains(sample.pid)) return;
  Process& process = processes_[sample.pid];
  process.is_used = true;
  if (process.samples == kSamplesBeforeOpening - 1) process.pagemap = inspector_.OpenPagemap(sample.tid).value_or(Fd());
  process.samples = std::min(process.samples + 1, kSamplesBeforeOpening);
  if (!process.pagemap.valid()) return;

  uint64_t& size = sizes_.try_emplace({sample.pid, sample.address / huge_bytes_}, kUnknown).first->second;
  const bool is_new = size == kUnknown;
  if (is_new) size = SizeOf(process.pagemap, sample.address);
  if (size == huge_bytes_ && is_new && IsGigantic(process.pagemap, sample.address)) size = GiganticBytes();
  sample.page_bytes = size;
  const uint64_t frame = physical && !frames_are_hidden_ ? FrameOf(process.pagemap, sample.address) : kUnknown;
  if (frame != kUnknown) sample.physical = frame * page_bytes_ + sample.address % page_bytes_;
}

uint64_t PageLookup::SizeOf(const Fd& pagemap, uint64_t address) {
  if (may_scan_) {
    ScannedRun run;
    const uint64_t start = address - address % page_bytes_;
    Scan scan{.start = start, .end = start + page_bytes_, .runs = &run};
    const int runs = ioctl(pagemap.get(), kPagemapScan, &scan);
    if (runs > 0) return (run.categories & kScanHuge) != 0 ? huge_bytes_ : page_bytes_;
    if (runs == 0 || errno != ENOTTY) return kUnknown;
    may_scan_ = false;
  }
  return SizeByFlags(pagemap, address);
}

// The flags also mark smaller compound pages, so the range has to be one aligned run of frames as well.
uint64_t PageLookup::SizeByFlags(const Fd& pagemap, uint64_t address) {
  const uint64_t frame = FrameOf(pagemap, address);
  if (frame == kUnknown) return kUnknown;
  const uint64_t pages = huge_bytes_ / page_bytes_;
  const uint64_t index = address % huge_bytes_ / page_bytes_;
  const uint64_t start = address - address % huge_bytes_;
  if (frame % pages != index || FrameOf(pagemap, start) != frame - index ||
      FrameOf(pagemap, start + huge_bytes_ - 1) != frame - index + pages - 1) {
    return page_bytes_;
  }
  const std::optional<uint64_t> flags = FlagsOf(frame);
  if (!flags) return kUnknown;
  return (*flags & (kHugetlbFlag | kTransparentHugeFlag)) != 0 ? huge_bytes_ : page_bytes_;
}

// Its frames are aligned as its addresses are, and the one in its middle continues a page where smaller ones would each
// start anew.
bool PageLookup::IsGigantic(const Fd& pagemap, uint64_t address) {
  const uint64_t pages = GiganticBytes() / page_bytes_;
  const uint64_t index = address % GiganticBytes() / page_bytes_;
  const uint64_t frame = frames_are_hidden_ ? kUnknown : FrameOf(pagemap, address);
  if (frame == kUnknown || frame % pages != index) return false;
  constexpr uint64_t kWanted = kHugetlbFlag | kTailFlag;
  return (FlagsOf(frame - index + pages / 2).value_or(0) & kWanted) == kWanted;
}

std::optional<uint64_t> PageLookup::FlagsOf(uint64_t frame) {
  if (!page_flags_) page_flags_ = inspector_.OpenPageFlags().value_or(Fd());
  return WordAt(*page_flags_, frame);
}

uint64_t PageLookup::FrameOf(const Fd& pagemap, uint64_t address) {
  const uint64_t entry = WordAt(pagemap, address / page_bytes_).value_or(0);
  if ((entry & kPresent) == 0) return kUnknown;
  frames_are_hidden_ = (entry & kFrameMask) == 0;
  return frames_are_hidden_ ? kUnknown : entry & kFrameMask;
}

void PageLookup::Forget(uint32_t pid) { processes_.erase(pid); }

void PageLookup::Expire(absl::Duration now) {
  sizes_.clear();
  if (now < expires_at_) return;
  expires_at_ = now + kCloseUnusedAfter;
  absl::erase_if(processes_, [](const auto& entry) { return !entry.second.is_used; });
  for (auto& [pid, process] : processes_) {
    process.is_used = false;
    if (!process.pagemap.valid()) process.samples = std::min(process.samples, kSamplesBeforeOpening - 1);  // Try again.
  }
}

}  // namespace memd
