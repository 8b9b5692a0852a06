#include "daemon/sources/timer/page_lookup.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "absl/cleanup/cleanup.h"

namespace memd {
namespace {

// With PAGEMAP_SCAN, and as on a kernel without it.
class PageLookupTest : public ::testing::TestWithParam<bool> {};

TEST_P(PageLookupTest, TellsHugePagesFromSmallOnesAndFromNone) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, which succeeds only if the range is on a huge page afterwards.
  const uint64_t page = getpagesize();
  const uint64_t huge = page * page / 8;
  void* const memory = mmap(nullptr, 4 * huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const absl::Cleanup unmap = [&] { munmap(memory, 4 * huge); };
  char* const small = static_cast<char*>(memory) + -reinterpret_cast<uintptr_t>(memory) % huge;
  char* const large = small + huge;
  madvise(small, huge, MADV_NOHUGEPAGE);
  madvise(large, huge, MADV_HUGEPAGE);
  small[page] = large[page] = 1;

  DirectInspector inspector;
  PageLookup lookup(inspector, page, /*may_scan=*/GetParam());
  const auto look_up = [&](const char* address) {
    const auto pid = static_cast<uint32_t>(getpid());
    ResolvedSample sample{.address = reinterpret_cast<uintptr_t>(address), .pid = pid, .tid = pid};
    for (int i = 0; i < 4; ++i) lookup.Fill(/*physical=*/true, sample);
    return sample;
  };
  EXPECT_EQ(look_up(large + huge).page_bytes, kUnknown);
  const ResolvedSample on_small = look_up(small + page + 24);
  if (lookup.frames_are_hidden()) {
    EXPECT_EQ(on_small.physical, kUnknown);
    if (on_small.page_bytes == kUnknown) GTEST_SKIP() << "without PAGEMAP_SCAN, page sizes take CAP_SYS_ADMIN";
  } else {
    EXPECT_EQ(on_small.physical % page, 24);
  }
  EXPECT_EQ(on_small.page_bytes, page);
  if (madvise(large, huge, kCollapse) != 0) GTEST_SKIP() << "no huge page can be had here";
  EXPECT_EQ(look_up(large + page).page_bytes, huge);

  // Small pages take its place, and the very next batch of samples shows that.
  lookup.Expire(absl::Seconds(1));
  EXPECT_EQ(look_up(large + page).page_bytes, huge);
  ASSERT_EQ(mmap(large, huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), large);
  madvise(large, huge, MADV_NOHUGEPAGE);
  large[page] = 1;
  lookup.Expire(absl::Milliseconds(1050));
  EXPECT_EQ(look_up(large + page).page_bytes, page);
}

INSTANTIATE_TEST_SUITE_P(, PageLookupTest, ::testing::Bool());

}  // namespace
}  // namespace memd
