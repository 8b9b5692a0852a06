#include "daemon/sources/pmu/diagnosis.h"

#include <linux/capability.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "daemon/kernel/event_io.h"

namespace memd {
namespace {

constexpr absl::string_view kParanoid = "/proc/sys/kernel/perf_event_paranoid";

Diagnosis ExplainMissingSpe(const Machine& machine) {
  const std::vector<std::string> devices = machine.List("/sys/bus/platform/devices");
  const auto is_spe = [](const std::string& name) {
    return absl::StrContains(name, "spe-v1") || absl::StrContains(name, "spe-pmu") ||
           absl::StrContains(name, "spe_pmu");
  };
  if (std::ranges::none_of(devices, is_spe)) {
    return {"the firmware describes no SPE unit",
            "look for an SPE option in the firmware's setup, or update it; cores before Neoverse N1 have none, and "
            "kernels as old as Linux 4.18 cannot find it through ACPI"};
  }
  if (!machine.Exists("/sys/bus/platform/drivers/arm_spe_pmu")) {
    return {"the arm_spe_pmu module is not loaded",
            "run `sudo modprobe arm_spe_pmu` (on Ubuntu it is in linux-modules-extra), then restart memd"};
  }
  // Kernels with a randomized layout turn KPTI on even where Meltdown is no concern, and then sysfs does not show it.
  const bool certain = absl::StrContains(machine.Read("/sys/devices/system/cpu/vulnerabilities/meltdown"), "PTI");
  const std::string command_line = machine.Read("/proc/cmdline");
  if (certain || (!absl::StrContains(command_line, "kpti=off") && !absl::StrContains(command_line, "kpti=0"))) {
    return {absl::StrCat("kernel page-table isolation (KPTI) ", certain ? "keeps" : "probably keeps",
                         " SPE from its buffer"),
            "add kpti=off to the kernel's command line and reboot"};
  }
  return {"the SPE driver found the unit unusable, as when the firmware owns its buffer", "see `dmesg | grep -i spe`"};
}

Diagnosis ExplainDenial(int error, const Machine& machine) {
  const int64_t paranoid = machine.ReadNumber(kParanoid).value_or(2);
  const bool admin = machine.HadCapability(CAP_SYS_ADMIN);
  const bool perfmon = admin || machine.HadCapability(CAP_PERFMON);
  if (error != EACCES && machine.HadSeccompFilter()) {
    return {
        "a seccomp filter blocks perf_event_open",
        "allow it: in Kubernetes add SYS_ADMIN to the container's securityContext.capabilities, in Docker or Podman "
        "give `--cap-add SYS_ADMIN`, and in systemd set `SystemCallFilter=perf_event_open`"};
  }
  if (error == ENOSYS || !machine.Exists(kParanoid))
    return {"this kernel has no perf events", "use one built with CONFIG_PERF_EVENTS"};
  if (paranoid >= 3 && !admin) {
    return {absl::StrCat("perf_event_paranoid is ", paranoid, ", which takes CAP_SYS_ADMIN",
                         perfmon ? ": CAP_PERFMON is not enough" : ""),
            "use sudo, grant CAP_SYS_ADMIN, or with CAP_PERFMON run `sudo sysctl kernel.perf_event_paranoid=2`"};
  }
  if (paranoid >= 1 && !perfmon) {
    // CAP_PERFMON came with Linux 5.8.
    const bool knows_perfmon = machine.ReadNumber("/proc/sys/kernel/cap_last_cap").value_or(CAP_PERFMON) >= CAP_PERFMON;
    const char* const needed = knows_perfmon ? "CAP_PERFMON" : "CAP_SYS_ADMIN";
    return {absl::StrCat("perf_event_paranoid is ", paranoid, ", so sampling a whole CPU takes ", needed),
            absl::StrCat("use sudo, grant ", needed, ", or run `sudo sysctl kernel.perf_event_paranoid=0`")};
  }
  if (const std::string users = machine.Read("/proc/self/uid_map");
      !users.empty() && !absl::EndsWith(users, " 4294967295")) {
    return {"capabilities within a user namespace do not count for perf events", "run it in the host's user namespace"};
  }
  return {"a security module or kernel lockdown refuses perf events", "look for a denial in the audit log or in dmesg"};
}

}  // namespace

Diagnosis ExplainMissingPmu(const Machine& machine) {
  if (machine.IsVirtual()) {
    return {"this is a virtual machine, and its hypervisor offers no memory-sampling PMU",
            "use a bare-metal host or instance type for levels and latencies"};
  }
  switch (machine.processor().vendor) {
    case perf::Vendor::kArm:
      return ExplainMissingSpe(machine);
    case perf::Vendor::kIntel:
      return {"the kernel offers no PEBS mem-loads event for this processor", "use a kernel newer than the processor"};
    case perf::Vendor::kAmd:
      return {"the kernel shows no ibs_op PMU",
              "enable IBS in the firmware's setup (under AMD CBS, CPU Common Options)"};
    case perf::Vendor::kPower:
      return {"the kernel uses its generic POWER PMU, which has no marked events",
              "use a kernel that knows this processor, outside any compatibility mode"};
    default:
      return {"this processor has no memory-sampling PMU that memd knows", ""};
  }
}

Diagnosis ExplainRefusal(const absl::Status& error, const Machine& machine) {
  const int number = ErrnoOf(error);
  if (number == EPERM && absl::StartsWith(error.message(), kMappingRing)) {
    return {"the limit on locked memory (memlock) leaves no room for the rings",
            "raise it with `ulimit -l` or LimitMEMLOCK, or raise kernel.perf_event_mlock_kb"};
  }
  switch (number) {
    case EACCES:
    case EPERM:
    case ENOSYS:
      return ExplainDenial(number, machine);
    case EBUSY:
      return {"the PMU is busy with another program, such as perf or memd",
              "stop that one; `memctl pause` makes a memd let go"};
    case EMFILE:
    case ENFILE:
      return {"the limit on open files is too low for this many CPUs", "raise it with `ulimit -n` or LimitNOFILE"};
    case ENOENT:
    case ENXIO:
    case EOPNOTSUPP:
      if (machine.IsVirtual()) return ExplainMissingPmu(machine);
      return {absl::StrCat("the PMU does not support what was asked (", error.message(), ")"), "try without filters"};
    default:
      return {std::string(error.message()), ""};
  }
}

}  // namespace memd
