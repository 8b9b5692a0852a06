#include "daemon/sources/timer/register_sample.h"

#include <linux/perf_event.h>

#include <algorithm>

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

EventPlan TimerEvent(const TimerOptions& options) {
  EventPlan event{"cpu-clock",
                  {.type = perf::kSoftwarePmu,
                   .config = perf::software::kCpuClock,
                   .sample_type = kFields,
                   .flags = flag::kSampleIdAll | flag::kTask | flag::kComm | flag::kCommExec | flag::kMmap |
                            flag::kMmap2 | (options.for_command ? flag::kEnableOnExec : flag::kExcludeIdle),
                   .regs_user = SampledRegisterMask(kHostArchitecture),
                   .stack_user_bytes = options.stack_bytes}};
  perf::Attr& attr = event.attr;
  if (options.samples_faults) {
    event.name = "page-faults";
    attr.config = perf::software::kPageFaults;
    attr.sample_type |= field::kAddr | field::kPeriod;
    attr.flags |= flag::kFrequency;
  } else if (!options.for_command) {
    // An inherited event cannot put its count into samples before Linux 6.12, and a command's period never changes.
    attr.sample_type |= field::kRead;
  }
  if (options.stack_bytes != 0) {
    attr.sample_type |= field::kCallchain | field::kStackUser;
    attr.flags |= flag::kExcludeCallchainUser;
    // A user who may not sample the kernel may be refused its call chains too, and has no need of them.
    event.fallbacks.push_back({"", [](perf::Attr& less) { less.sample_type &= ~field::kCallchain; }});
  }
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
  if (attr.Samples(field::kAddr)) sample.address = in.U64();
  sample.cpu = static_cast<uint16_t>(in.U32());
  in.U32();  // Reserved.
  if (attr.Samples(field::kPeriod)) sample.period = in.U64();
  if (attr.Samples(field::kRead)) {
    parsed.count = in.U64();
    in.Take(std::popcount(attr.read_format), sizeof(uint64_t));
  }
  if (attr.Samples(field::kCallchain)) parsed.kernel_chain = in.Take(in.U64(), sizeof(uint64_t));
  parsed.abi = in.U64();
  if (parsed.abi != 0) {  // A kernel thread has no user registers.
    for (uint64_t& value : parsed.values) value = in.U64();
  }
  // The copy's size, its bytes, and how many of them the kernel could read.
  if (const Bytes memory = attr.Samples(field::kStackUser) ? in.Take(in.U64()) : Bytes(); !memory.empty())
    parsed.stack_memory = memory.first(std::min<uint64_t>(in.U64(), memory.size()));
  return in.ok() && in.rest().empty() ? std::optional(parsed) : std::nullopt;
}

RawStack RegisterSample::stack() const {
  const Bytes all(reinterpret_cast<const uint8_t*>(values.data()), sizeof(values));
  return {.chain = kernel_chain,
          .registers = abi == PERF_SAMPLE_REGS_ABI_64 ? all : Bytes(),
          .register_mask = SampledRegisterMask(kHostArchitecture),
          .memory = stack_memory};
}

void RegisterSample::Detach() {
  if (copy != nullptr || kernel_chain.size() + stack_memory.size() == 0) return;
  std::vector<uint8_t> bytes(kernel_chain.begin(), kernel_chain.end());
  bytes.insert(bytes.end(), stack_memory.begin(), stack_memory.end());
  copy = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  kernel_chain = Bytes(*copy).first(kernel_chain.size());
  stack_memory = Bytes(*copy).last(stack_memory.size());
}

}  // namespace memd
