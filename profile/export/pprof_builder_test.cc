#include "profile/export/pprof_builder.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cstdint>
#include <limits>
#include <string>

#include "gtest/gtest.h"

namespace memd {
namespace {

int64_t PeriodOf(uint64_t accesses, uint64_t samples) {
  v1::Summary summary;
  summary.mutable_total()->set_accesses(accesses);
  summary.mutable_total()->set_samples(samples);
  const std::string gzipped = PprofBuilder().Finish(summary);
  google::protobuf::io::ArrayInputStream bytes(gzipped.data(), static_cast<int>(gzipped.size()));
  google::protobuf::io::GzipInputStream gzip(&bytes);
  pprof::Profile profile;
  EXPECT_TRUE(profile.ParseFromZeroCopyStream(&gzip));
  return profile.period();
}

TEST(PprofBuilderTest, ThePeriodIsTheMeanWithinWhatPprofCanHold) {
  EXPECT_EQ(PeriodOf(3000, 3), 1000);
  EXPECT_EQ(PeriodOf(0, 0), 1);
  EXPECT_EQ(PeriodOf(std::numeric_limits<uint64_t>::max(), 1), std::numeric_limits<int64_t>::max());
}

}  // namespace
}  // namespace memd
