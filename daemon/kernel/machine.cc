#include "daemon/kernel/machine.h"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"

namespace memd {
namespace {

constexpr absl::string_view kNodes = "/sys/devices/system/node/";

// The value of the first line "name : value".
std::string FieldOf(absl::string_view text, absl::string_view name) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<absl::string_view, absl::string_view> field = absl::StrSplit(line, absl::MaxSplits(':', 1));
    if (absl::StripAsciiWhitespace(field.first) == name) return std::string(absl::StripAsciiWhitespace(field.second));
  }
  return "";
}

// 7 for "node7" after "node".
std::optional<uint32_t> NumberAfter(absl::string_view prefix, absl::string_view name) {
  uint32_t number = 0;
  return absl::ConsumePrefix(&name, prefix) && absl::SimpleAtoi(name, &number) ? std::optional(number) : std::nullopt;
}

}  // namespace

Machine::Machine(std::string root) : root_(std::move(root)), host_name_(Read("/proc/sys/kernel/hostname")) {
  const std::string status = Read("/proc/self/status");
  if (!absl::SimpleHexAtoi(FieldOf(status, "CapEff"), &capabilities_)) capabilities_ = 0;
  had_seccomp_filter_ = FieldOf(status, "Seccomp") == "2";
  const std::string info = Read("/proc/cpuinfo");
  const std::string revision = FieldOf(info, "revision");  // On POWER, "2.2 (pvr 004e 1202)".
  if (const size_t pvr = revision.find("(pvr "); pvr != std::string::npos) {
    processor_ =
        perf::Processor::Parse("ppc64le", absl::StrReplaceAll(revision.substr(pvr + 5), {{" ", ""}, {")", ""}}));
    processor_name_ = FieldOf(info, "cpu");
    has_hypervisor_flag_ = absl::StrContains(FieldOf(info, "model"), "qemu");
  } else if (!FieldOf(info, "CPU implementer").empty()) {
    const std::vector<uint32_t> cpus = OnlineCpus();
    processor_ = {.vendor = perf::Vendor::kArm, .midr = cpus.empty() ? 0 : Midr(cpus.front())};
    processor_name_ = absl::StrCat("Arm, MIDR 0x", absl::Hex(processor_.midr));
  } else {
    processor_ = perf::Processor::Parse(
        "x86_64",
        absl::StrCat(FieldOf(info, "vendor_id"), ",", FieldOf(info, "cpu family"), ",", FieldOf(info, "model")));
    processor_name_ = FieldOf(info, "model name");
    has_hypervisor_flag_ = absl::StrContains(FieldOf(info, "flags"), "hypervisor");
  }
}

std::string Machine::PathOf(absl::string_view path) const { return absl::StrCat(root_, path); }

bool Machine::Exists(absl::string_view path) const { return access(PathOf(path).c_str(), F_OK) == 0; }

std::string Machine::Read(absl::string_view path) const { return ReadText(PathOf(path)).value_or(""); }

std::optional<int64_t> Machine::ReadNumber(absl::string_view path) const {
  const std::string text = Read(path);
  if (uint64_t bits = 0; absl::StartsWith(text, "0x") && absl::SimpleHexAtoi(text, &bits)) return bits;
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

std::vector<std::string> Machine::List(absl::string_view directory) const {
  std::vector<std::string> names = ListDirectory(PathOf(directory));
  std::ranges::sort(names);
  return names;
}

std::vector<uint32_t> Machine::ReadCpuList(absl::string_view path) const {
  return ParseCpuList(Read(path)).value_or(std::vector<uint32_t>());
}

std::vector<uint32_t> Machine::OnlineCpus() const { return ReadCpuList("/sys/devices/system/cpu/online"); }

std::vector<uint32_t> Machine::IsolatedCpus() const {
  std::vector<uint32_t> cpus;
  std::ranges::set_union(ReadCpuList("/sys/devices/system/cpu/isolated"),
                         ReadCpuList("/sys/fs/cgroup/cpuset.cpus.isolated"), std::back_inserter(cpus));
  return cpus;
}

std::vector<uint32_t> Machine::TicklessCpus() const { return ReadCpuList("/sys/devices/system/cpu/nohz_full"); }

Topology Machine::ReadTopology() const {
  Topology topology;
  if (uint64_t bytes = 0; absl::SimpleHexAtoi(Read("/sys/devices/system/memory/block_size_bytes"), &bytes)) {
    topology.set_block_bytes(bytes);
  }
  for (const std::string& directory : List(kNodes)) {
    const std::optional<uint32_t> node = NumberAfter("node", directory);
    if (!node) continue;
    for (const std::string& name : List(absl::StrCat(kNodes, directory))) {
      if (const auto cpu = NumberAfter("cpu", name)) topology.AddCpu(*node, *cpu);
      if (const auto block = NumberAfter("memory", name)) topology.AddMemoryBlock(*node, *block);
    }
  }
  return topology;
}

bool Machine::HasSeveralNodes() const {
  return std::ranges::count_if(List(kNodes), [](const auto& name) { return NumberAfter("node", name).has_value(); }) >
         1;
}

uint64_t Machine::Midr(uint32_t cpu) const {
  return ReadNumber(absl::StrCat("/sys/devices/system/cpu/cpu", cpu, "/regs/identification/midr_el1")).value_or(0);
}

std::map<uint32_t, absl::Duration> Machine::BusyTimes() const {
  // A line has the CPU, and then hundredths of a second: user, nice, system, idle, iowait, irq, softirq and more.
  constexpr size_t kBusyColumns[] = {1, 2, 3, 6, 7};
  const std::string text = Read("/proc/stat");
  std::map<uint32_t, absl::Duration> times;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::StartsWith(line, "cpu")) break;
    const std::vector<absl::string_view> columns = absl::StrSplit(line, ' ', absl::SkipEmpty());
    const std::optional<uint32_t> cpu = NumberAfter("cpu", columns.front());
    for (const size_t column : kBusyColumns) {
      if (uint64_t hundredths = 0; cpu && column < columns.size() && absl::SimpleAtoi(columns[column], &hundredths))
        times[*cpu] += absl::Milliseconds(10 * hundredths);
    }
  }
  return times;
}

bool Machine::IsVirtual() const {
  // Arm has no flag for it, so go by who made the machine. Cloud vendors rent out whole ones too, which they call
  // metal.
  const std::string maker =
      absl::StrCat(Read("/sys/class/dmi/id/sys_vendor"), " ", Read("/sys/class/dmi/id/product_name"), " ",
                   Read("/proc/device-tree/compatible"));
  const auto names = [&](absl::string_view word) { return absl::StrContains(maker, word); };
  const auto makers = {"QEMU",   "KVM",        "dummy-virt",     "Virtual",
                       "VMware", "Amazon EC2", "Google Compute", "Alibaba Cloud"};
  return has_hypervisor_flag_ || (std::ranges::any_of(makers, names) && !names("metal"));
}

bool Machine::InInitialPidNamespace() const {
  std::error_code error;
  const std::filesystem::path name = std::filesystem::read_symlink(PathOf("/proc/self/ns/pid"), error);
  return error || name == "pid:[4026531836]";  // The kernel fixes this number.
}

}  // namespace memd
