// Finds the size and the physical address of the page that a sample's address lies on, through /proc/PID/pagemap.

#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "daemon/kernel/inspector.h"
#include "decoders/resolved_sample.h"

namespace memd {

class PageLookup {
 public:
  // Without `may_scan` it works as on a kernel before 6.7, which has no PAGEMAP_SCAN.
  PageLookup(Inspector& inspector, uint64_t page_bytes, bool may_scan = true);

  // Sets `page_bytes`, and with `physical` that too, as far as they can be known. The address must be.
  void Fill(bool physical, ResolvedSample& sample);

  void Forget(uint32_t pid);
  // Ends a batch of samples. No size is remembered beyond it, since a process may map other pages at the same address
  // without notice. `now` is by Clock::Uptime().
  void Expire(absl::Duration now);

  // Whether the kernel has been seen to hide physical addresses, as it does without CAP_SYS_ADMIN.
  bool frames_are_hidden() const { return frames_are_hidden_; }

 private:
  struct Process {
    int samples = 0;
    bool is_used = false;  // Since unused processes were last closed.
    Fd pagemap;
  };

  // These give kUnknown for a page that is not present.
  uint64_t SizeOf(const Fd& pagemap, uint64_t address);
  uint64_t SizeByFlags(const Fd& pagemap, uint64_t address);
  // The size above huge pages: 1 GiB, with pages of 4 KiB. The kernel's scan does not tell the two apart.
  uint64_t GiganticBytes() const { return huge_bytes_ * (huge_bytes_ / page_bytes_); }
  bool IsGigantic(const Fd& pagemap, uint64_t address);
  std::optional<uint64_t> FlagsOf(uint64_t frame);
  uint64_t FrameOf(const Fd& pagemap, uint64_t address);

  Inspector& inspector_;
  const uint64_t page_bytes_;
  const uint64_t huge_bytes_;
  bool may_scan_;
  bool frames_are_hidden_ = false;
  std::optional<Fd> page_flags_;  // Invalid if it was refused.
  absl::flat_hash_map<uint32_t, Process> processes_;
  // By pid and the number of a range of `huge_bytes_`.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint64_t> sizes_;
  absl::Duration expires_at_;
};

}  // namespace memd
