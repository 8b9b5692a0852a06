#include "daemon/engine/doctor.h"

#include <gmock/gmock.h>
#include <linux/capability.h>

#include <cerrno>

#include "daemon/engine/doctor_attrs.h"
#include "daemon/kernel/event_policy.h"
#include "test/fixtures/live_rig.h"

namespace memd {
namespace {

using fixtures::LiveRig, fixtures::Model;
using ::testing::AllOf, ::testing::Contains, ::testing::HasSubstr, ::testing::IsEmpty;

// All that is not in order, as "verdict check: detail; fix".
std::string Complaints(LiveRig& rig, uint64_t memlock_limit = 64 << 20, uint64_t file_limit = 65536) {
  std::string text;
  for (const Finding& finding :
       Examine(Machine(rig.machine.root()), {rig.kernel, rig.kernel}, rig.resolver, memlock_limit, file_limit)) {
    if (finding.verdict == Finding::Verdict::kOk) continue;
    text += (finding.verdict == Finding::Verdict::kProblem ? "problem " : "limit ") + finding.check + ": " +
            finding.detail + "; " + finding.fix + "\n";
  }
  EXPECT_THAT(rig.kernel.OpenEvents(/*sampling=*/true), IsEmpty());
  return text;
}

TEST(DoctorTest, SoundMachinesHaveNoComplaintAndTheOpenerAllowsTheirEvents) {
  for (const Model model : {Model::kSkylake, Model::kSapphireRapids, Model::kAlderLake, Model::kZen3, Model::kZen5,
                            Model::kPower8, Model::kPower9, Model::kPower10, Model::kNeoverse}) {
    LiveRig rig(model);
    EXPECT_EQ(Complaints(rig), "");
    ASSERT_TRUE(rig.Open().ok());
    for (const bool sampling : {false, true}) {
      for (const auto* event : rig.kernel.OpenEvents(sampling)) {
        EXPECT_TRUE(IsAllowedEvent(event->attr, rig.machine.root() + "/sys/bus/event_source/devices"));
      }
    }
  }
}

TEST(DoctorTest, ListsTheAttrsThatWereOpenedOrRefused) {
  LiveRig rig(Model::kSapphireRapids);
  rig.kernel.traits.counters = 2;
  AttrLog log(rig.kernel);
  Examine(Machine(rig.machine.root()), {log, rig.kernel}, rig.resolver, 64 << 20, 65536);
  std::vector<std::string> attrs;
  for (const Finding& finding : log.Findings()) attrs.push_back(finding.detail);
  EXPECT_THAT(attrs, Contains(AllOf(HasSubstr("type=4 config=0x1cd config1=0x3 sample_type=0x148800f"),
                                    HasSubstr("clockid=1"), HasSubstr("in a group"))));
  EXPECT_THAT(attrs, Contains(AllOf(HasSubstr("config=0x81d0"), HasSubstr("refused"))));
}

TEST(DoctorTest, TheOpenerAllowsNothingElse) {
  const fixtures::FakeMachine machine(Model::kZen3);
  const perf::Attr refused[] = {
      {.type = 2},
      {.type = 10},
      {.type = perf::kSoftwarePmu, .config = 10},
      {.type = 11, .sample_type = perf::sample::kStackUser},
      {.type = 11, .sample_type = perf::sample::kRegsIntr, .regs_intr = 1},
      {.type = 11, .sample_type = perf::sample::kRegsIntr, .regs_intr = Bit(43)},
      {.type = perf::kSoftwarePmu, .config = perf::software::kPageFaults, .sample_type = perf::sample::kRaw},
      {.type = perf::kSoftwarePmu, .config = perf::software::kDummy, .flags = perf::flag::kBuildId},
      {.type = 11, .flags = Bit(37)}};
  for (const perf::Attr& attr : refused)
    EXPECT_FALSE(IsAllowedEvent(attr, machine.root() + "/sys/bus/event_source/devices"));
}

TEST(DoctorTest, ExplainsAMissingPmu) {
  LiveRig guest(Model::kVirtual);
  EXPECT_THAT(Complaints(guest),
              AllOf(HasSubstr("limit source"), HasSubstr("virtual machine"), HasSubstr("bare-metal")));

  LiveRig arm(Model::kBareArm);
  EXPECT_THAT(Complaints(arm), HasSubstr("firmware describes no SPE"));
  arm.machine.Set("/sys/bus/platform/devices/arm,spe-v1/uevent", "");
  EXPECT_THAT(Complaints(arm), HasSubstr("modprobe arm_spe_pmu"));
  arm.machine.Set("/sys/bus/platform/drivers/arm_spe_pmu/uevent", "");
  EXPECT_THAT(Complaints(arm), HasSubstr("kpti=off"));
  arm.machine.Set("/proc/cmdline", "quiet kpti=off");
  EXPECT_THAT(Complaints(arm), HasSubstr("dmesg"));
  arm.machine.Set("/sys/class/dmi/id/sys_vendor", "Amazon EC2");
  EXPECT_THAT(Complaints(arm), HasSubstr("virtual machine"));
}

TEST(DoctorTest, ExplainsADenial) {
  LiveRig rig(Model::kNeoverse);
  rig.kernel.traits.denial = EACCES;
  EXPECT_THAT(Complaints(rig), HasSubstr("security module"));
  rig.machine.SetCapabilities(0);
  EXPECT_THAT(Complaints(rig),
              AllOf(HasSubstr("problem sampling"), HasSubstr("grant CAP_PERFMON"), HasSubstr("CAP_SYS_PTRACE")));
  rig.machine.Set("/proc/sys/kernel/cap_last_cap", "37");  // Before Linux 5.8.
  EXPECT_THAT(Complaints(rig), HasSubstr("grant CAP_SYS_ADMIN"));
  rig.machine.Set("/proc/sys/kernel/cap_last_cap", "40");
  rig.machine.SetCapabilities(Bit(CAP_PERFMON));
  rig.machine.Set("/proc/sys/kernel/perf_event_paranoid", "3");
  EXPECT_THAT(Complaints(rig), HasSubstr("CAP_PERFMON is not enough"));
  rig.kernel.traits.denial = EPERM;
  rig.machine.SetCapabilities(0, /*seccomp_mode=*/2);
  EXPECT_THAT(Complaints(rig), HasSubstr("seccomp"));
}

TEST(DoctorTest, ExplainsLimitsAndABusyPmu) {
  LiveRig rig(Model::kNeoverse);
  EXPECT_THAT(Complaints(rig, /*memlock_limit=*/0, /*file_limit=*/100),
              AllOf(HasSubstr("ulimit -l 16384"), HasSubstr("ulimit -n")));
  rig.kernel.pmu_is_taken = true;
  EXPECT_THAT(Complaints(rig), AllOf(HasSubstr("limit sampling: 0 of 4"), HasSubstr("memctl pause")));
  rig.kernel.memlock_bytes = 4096;
  EXPECT_THAT(Complaints(rig), AllOf(HasSubstr("problem sampling"), HasSubstr("memlock")));
}

}  // namespace
}  // namespace memd
