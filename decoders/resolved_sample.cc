#include "decoders/resolved_sample.h"

#include <algorithm>
#include <cstring>

namespace memd {
namespace {

// The kernel gives -1 for a task that is being reaped.
uint64_t IdOf(uint32_t id) { return id == ~uint32_t{0} ? kUnknown : id; }

}  // namespace

void DecodeResolvedSamples(const ResolvedSamples& format, Bytes& bytes, SampleBatch& batch) {
  using enum Column;
  const size_t count = std::min(bytes.size() / sizeof(ResolvedSample), SampleBatch::kCapacity);
  for (const Column column :
       {kLatency, kIssueLatency, kTranslationLatency, kRetireLatency, kTarget, kCgroupId, kRawSource})
    std::fill_n(batch[column], count, kUnknown);
  std::fill_n(batch[kHazard], count, 0);
  batch.set_has_stacks(format.has_stacks);
  for (size_t i = 0; i < count; ++i) {
    ResolvedSample sample;
    std::memcpy(&sample, bytes.data() + i * sizeof(sample), sizeof(sample));
    batch[kAccess][i] = Access{.op = sample.op, .locked = sample.locked, .mode = sample.mode}.Pack();
    batch[kTime][i] = sample.time_ns;
    batch[kPeriod][i] = sample.period;
    batch[kCpu][i] = sample.cpu;
    batch[kPid][i] = IdOf(sample.pid);
    batch[kTid][i] = IdOf(sample.tid);
    batch[kIp][i] = sample.ip;
    batch[kAddress][i] = sample.address;
    batch[kPhysical][i] = sample.physical;
    batch[kPageSize][i] = sample.page_bytes;
    batch[kAccessBytes][i] = sample.access_bytes == 0 ? kUnknown : sample.access_bytes;
    const auto* const callers = reinterpret_cast<const uint8_t*>(format.callers + sample.first_caller);
    batch.stack(i) = {.callers = {callers, sample.caller_count * sizeof(uint64_t)}, .end = sample.stack_end};
  }
  batch.set_size(count);
  bytes = count == 0 ? Bytes() : bytes.subspan(count * sizeof(ResolvedSample));
}

}  // namespace memd
