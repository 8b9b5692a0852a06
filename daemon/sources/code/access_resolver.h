// Turns the registers of a timer sample or of a watchpoint's hit into the memory access that they stand for, and a
// copy of the stack into its callers.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/sources/code/process_code.h"
#include "decoders/instructions/architecture.h"
#include "decoders/resolved_sample.h"

namespace memd {

// PERF_SAMPLE_REGS_USER, of an event that asked for SampledRegisterMask().
struct UserRegisters {
  uint64_t abi = 0;  // Only PERF_SAMPLE_REGS_ABI_64 is decoded.
  std::span<const uint64_t> values = {};
};

// One thread calls it.
class AccessResolver {
 public:
  // Loads Capstone, so call it before the process gives up opening files. `code` must outlive the result.
  static absl::StatusOr<std::unique_ptr<AccessResolver>> Create(ProcessCode& code, SamplePosition position,
                                                                Architecture architecture = kHostArchitecture);
  virtual ~AccessResolver() = default;

  // For a timer sample in user mode, whose pid, tid, time_ns and ip are set. Sets op, locked, access_bytes and address
  // as far as they are certain, and moves ip to the instruction that waited if that is known.
  virtual void ResolveTimerSample(const UserRegisters& registers, ResolvedSample& sample) = 0;

  // The same for a hit of a watchpoint on `watched_bytes` at `watched`. Returns false, and changes nothing, unless it
  // finds an instruction that touches those bytes. The op is then kLoad or kStore, and the address is where the access
  // starts, which may be before `watched`; or kUnknown, if the instruction is certain but overwrote its address.
  virtual bool ResolveWatchpointHit(const UserRegisters& registers, uint64_t watched, uint32_t watched_bytes,
                                    ResolvedSample& sample) = 0;

  // Appends the sample's callers in user mode, as stacks::Unwind() does. Its ip is where it was in user mode.
  virtual StackEnd FindCallers(const RawStack& stack, const ResolvedSample& sample, std::vector<uint64_t>& callers) = 0;

  // The process has mapped code. Without this call, new mappings are still found, but not one that replaces another.
  virtual void OnCodeMapped(uint32_t pid) = 0;
  // The process has called exec or has exited, or its pid has gone to a new process.
  virtual void ForgetProcess(uint32_t pid) = 0;
  // The thread has exited, or its tid has gone to a new thread.
  virtual void ForgetThread(uint32_t pid, uint32_t tid) = 0;
};

}  // namespace memd
