#include "daemon/sources/timer/register_sample.h"

#include "daemon/kernel/perf_abi.h"

namespace memd {
namespace {

namespace field = perf::sample;
namespace flag = perf::flag;

constexpr uint64_t kFields = field::kIp | field::kTid | field::kTime | field::kCpu | field::kRegsUser;

Mode ModeOf(const perf::Record& record) {
  const uint64_t mode = perf::misc::kCpuMode.Get(record.misc);
  if (mode == perf::misc::kUser) return Mode::kUser;
  return mode == perf::misc::kGuestKernel || mode == perf::misc::kGuestUser ? Mode::kGuest : Mode::kKernel;
}

}  // namespace

EventPlan TimerEvent(bool for_command) {
  // An inherited event cannot put its count into samples before Linux 6.12, and a command's period never changes.
  EventPlan event{"cpu-clock",
                  {.type = perf::kSoftwarePmu,
                   .config = perf::software::kCpuClock,
                   .sample_type = kFields | (for_command ? 0 : field::kRead),
                   .flags = flag::kSampleIdAll | flag::kTask | flag::kComm | flag::kCommExec | flag::kMmap |
                            flag::kMmap2 | (for_command ? flag::kEnableOnExec : flag::kExcludeIdle),
                   .regs_user = SampledRegisterMask(kHostArchitecture)}};
  AddCounts(event);
  return event;
}

perf::Attr WatchpointEvent(uint64_t address) {
  return {.type = perf::kBreakpointPmu,
          .period = 1,
          .sample_type = kFields,
          .read_format = perf::read_format::kTimeEnabled | perf::read_format::kTimeRunning,
          .flags = flag::kDisabled | flag::kUserOnly,
          .breakpoint_type = perf::kBreakOnWrite,
          .config1 = address,
          .config2 = kWatchedBytes,
          .regs_user = SampledRegisterMask(kHostArchitecture)};
}

std::optional<RegisterSample> RegisterSample::Parse(const perf::Record& record, const perf::Attr& attr) {
  ByteReader in(record.body, std::endian::native);
  RegisterSample parsed;
  ResolvedSample& sample = parsed.sample;
  sample.mode = ModeOf(record);
  sample.ip = in.U64();
  sample.pid = in.U32();
  sample.tid = in.U32();
  sample.time_ns = in.U64();
  sample.cpu = static_cast<uint16_t>(in.U32());
  in.U32();  // Reserved.
  if (attr.Samples(field::kRead)) {
    parsed.count = in.U64();
    in.Take(std::popcount(attr.read_format), sizeof(uint64_t));
  }
  parsed.abi = in.U64();
  if (parsed.abi != 0) {  // A kernel thread has no user registers.
    for (uint64_t& value : parsed.values) value = in.U64();
  }
  return in.ok() && in.rest().empty() ? std::optional(parsed) : std::nullopt;
}

}  // namespace memd
