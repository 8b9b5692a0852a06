// What /sys and /proc say about this machine. Tests give it another root.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "decoders/perf/processor.h"
#include "decoders/topology.h"

namespace memd {

class Machine {
 public:
  // Notes the caller's capabilities and seccomp filter as they are now.
  explicit Machine(std::string root = "");

  std::string PathOf(absl::string_view path) const;
  bool Exists(absl::string_view path) const;
  // Without surrounding white space; empty if it cannot be read.
  std::string Read(absl::string_view path) const;
  // Decimal, or hexadecimal after "0x".
  std::optional<int64_t> ReadNumber(absl::string_view path) const;
  // Sorted.
  std::vector<std::string> List(absl::string_view directory) const;

  std::vector<uint32_t> OnlineCpus() const;
  // Those that the scheduler gives no task unasked: by isolcpus, or in an isolated cpuset partition. Sorted.
  std::vector<uint32_t> IsolatedCpus() const;
  // Those of nohz_full. Sorted.
  std::vector<uint32_t> TicklessCpus() const;
  Topology ReadTopology() const;
  bool HasSeveralNodes() const;
  uint64_t Midr(uint32_t cpu) const;
  // How long each online CPU has run since boot. Reading that interrupts no CPU.
  std::map<uint32_t, absl::Duration> BusyTimes() const;
  bool IsVirtual() const;
  bool InInitialPidNamespace() const;

  const perf::Processor& processor() const { return processor_; }
  const std::string& processor_name() const { return processor_name_; }
  const std::string& host_name() const { return host_name_; }
  bool HadCapability(int capability) const { return ((capabilities_ >> capability) & 1) != 0; }

  bool HadSeccompFilter() const { return had_seccomp_filter_; }

 private:
  std::vector<uint32_t> ReadCpuList(absl::string_view path) const;

  const std::string root_;
  const std::string host_name_;
  perf::Processor processor_;
  std::string processor_name_;
  bool has_hypervisor_flag_ = false;
  uint64_t capabilities_ = 0;
  bool had_seccomp_filter_ = false;
};

}  // namespace memd
