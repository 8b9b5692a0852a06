// Each kind of PMU, from its sysfs through a fake kernel to histograms.

#include <gmock/gmock.h>

#include "daemon/kernel/event_policy.h"
#include "test/fixtures/live_rig.h"

namespace memd {
namespace {

using fixtures::FakeKernel, fixtures::LiveRig, fixtures::Model;
using ::testing::Contains, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty, ::testing::Key;

// The sampling events of one CPU.
std::vector<const FakeKernel::Event*> EventsOn(LiveRig& rig, uint32_t cpu) {
  std::vector<const FakeKernel::Event*> events = rig.kernel.OpenEvents(/*sampling=*/true);
  std::erase_if(events, [&](const auto* event) { return event->cpu != cpu; });
  return events;
}

// All that the kernel took is there, in exactly these rows.
void ExpectRows(LiveRig& rig, absl::string_view keys, const std::vector<std::string>& rows) {
  rig.Run(3);
  std::vector<std::string> found;
  for (const auto& [row, samples] : rig.Count(keys)) found.push_back(row);
  EXPECT_EQ(found, rows);
  EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
  EXPECT_EQ(rig.final_health.state, v1::Status::STATE_SAMPLING) << rig.final_health.reason;
  EXPECT_EQ(rig.final_health.source.cpus(), 4);
  EXPECT_THAT(rig.Count("data_node"), ElementsAre(Key(rig.kernel.traits.trusted ? "1" : "unknown")));
}

uint64_t MeanOf(const LiveRig& rig, uint64_t (v1::Measures::*sum)() const) {
  const v1::Measures total = rig.Query("").summary().total();
  return (total.*sum)() / total.samples();
}

TEST(PebsTest, SkylakeSamplesLoadsAndStores) {
  LiveRig rig(Model::kSkylake);
  rig.options.sampling.min_latency_cycles = 30;
  ASSERT_TRUE(rig.Open().ok());
  const auto events = EventsOn(rig, 3);
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(std::tuple(events[0]->attr.config, events[0]->attr.config1, events[1]->attr.config),
            std::tuple(0x01CD, 30, 0x82D0));
  for (const auto* event : events) {
    EXPECT_EQ(perf::flag::kPrecise.Get(event->attr.flags), 2);
    EXPECT_EQ(event->leader, nullptr);
  }
  ExpectRows(rig, "op,mem,latency", {"load,L3,192-207", "store,L3,192-207"});
  EXPECT_EQ(rig.final_health.source.min_latency_cycles(), 30);
  EXPECT_THAT(rig.Count("blocked"), ElementsAre(Key("unknown")));
  EXPECT_THAT(rig.Count("data_page_size"), ElementsAre(Key("2097152")));
  EXPECT_FALSE(rig.final_health.source.abilities().absolute_counts());
  EXPECT_THAT(rig.final_health.source.warnings(), ElementsAre(HasSubstr("loads and stores do not compare")));
}

TEST(PebsTest, SapphireRapidsLoadsFollowTheAuxiliaryEvent) {
  LiveRig rig(Model::kSapphireRapids);
  ASSERT_TRUE(rig.Open().ok());
  const auto events = EventsOn(rig, 0);
  ASSERT_NE(events.at(0)->leader, nullptr);
  EXPECT_EQ(std::tuple(events[0]->leader->attr.config, events[0]->attr.config1, events.at(1)->attr.config),
            std::tuple(0x8203, 3, 0x02CD));
  ExpectRows(rig, "op,tlb,blocked", {"load,miss,no", "store,miss,no"});
  EXPECT_EQ(MeanOf(rig, &v1::Measures::issue_cycles), 30);
  EXPECT_EQ(rig.final_health.source.latency_kind(), "cache access");
}

TEST(PebsTest, AlderLakeUsesEachCoresOwnPmu) {
  LiveRig rig(Model::kAlderLake);
  ASSERT_TRUE(rig.Open().ok());
  const FakeKernel::Event& small = *EventsOn(rig, 2).at(0);
  EXPECT_EQ(std::tuple(small.attr.type, small.attr.config, small.leader), std::tuple(10, 0x05D0, nullptr));
  EXPECT_NE(EventsOn(rig, 1).at(0)->leader, nullptr);
  ExpectRows(rig, "cpu,op", {"0,load", "0,store", "1,load", "1,store", "2,load", "2,store", "3,load", "3,store"});
}

TEST(PebsTest, GivesUpOnlyWhatTheKernelRefuses) {
  LiveRig rig(Model::kSkylake);
  rig.kernel.traits = {.version = 510, .is_maintained = true, .usable_precision = 1};
  ASSERT_TRUE(rig.Open().ok());
  const perf::Attr& attr = EventsOn(rig, 0).at(0)->attr;
  EXPECT_EQ(perf::flag::kPrecise.Get(attr.flags), 1);
  EXPECT_TRUE(attr.Samples(perf::sample::kWeight) && attr.Samples(perf::sample::kPhysAddr));
  ExpectRows(rig, "latency", {"192-207"});
  EXPECT_THAT(rig.final_health.source.warnings(),
              ElementsAre(HasSubstr("one latency"), HasSubstr("no page sizes"), HasSubstr("instruction after")));
}

TEST(IbsTest, ZenGivesWhatDataSrcLeavesOut) {
  for (const Model model : {Model::kZen3, Model::kZen5}) {
    LiveRig rig(model);
    rig.kernel.events_per_second = 7e9;  // So that the period has to move, in steps that the driver takes.
    ASSERT_TRUE(rig.Open().ok());
    EXPECT_EQ(std::pair(EventsOn(rig, 0).at(0)->attr.type, EventsOn(rig, 0).at(0)->attr.config),
              std::pair(11U, Bit(19)));
    ExpectRows(rig, "op,mem,latency", {"load,RAM,192-207"});
    EXPECT_THAT(rig.Count("event"), Contains(Key("alignment")));
    EXPECT_EQ(std::tuple(MeanOf(rig, &v1::Measures::issue_cycles), MeanOf(rig, &v1::Measures::translation_cycles)),
              std::tuple(30, 50));
    EXPECT_EQ(rig.final_health.source.reports_hitm(), model == Model::kZen5);
    EXPECT_GT(rig.final_health.source.period(), 5'000'000);
  }
}

TEST(IbsTest, RoundsAFixedPeriodAndNeedsZen5ForALatencyFilter) {
  for (const Model model : {Model::kZen3, Model::kZen5}) {
    LiveRig rig(model);
    rig.options.rate.fixed_period = 100'003;
    rig.options.sampling.min_latency_cycles = 256;
    const absl::Status status = rig.Open();
    if (model == Model::kZen3) {
      EXPECT_THAT(std::string(status.message()), HasSubstr("no ldlat"));
    } else {
      EXPECT_EQ(std::pair(EventsOn(rig, 0).at(0)->attr.period, EventsOn(rig, 0).at(0)->attr.config1),
                std::pair(100'000UL, 256UL));
      EXPECT_THAT(rig.source->Describe().warnings(),
                  ElementsAre(HasSubstr("not estimated accesses"),
                              HasSubstr("no stores, and on Zen 5 only loads that miss L3")));
    }
  }
}

TEST(PowerTest, LoadsAndStoresShareACounterAndAreScaledForIt) {
  for (const Model model : {Model::kPower9, Model::kPower10}) {
    LiveRig rig(model);
    rig.kernel.events_per_second = 1e7;
    ASSERT_TRUE(rig.Open().ok());
    const auto events = EventsOn(rig, 0);
    EXPECT_EQ(events.at(0)->attr.config, model == Model::kPower9 ? 0x34340401E0 : 0x35340401E0);
    EXPECT_EQ(events.at(1)->attr.regs_intr, 0x180000000000);
    const std::string stall = model == Model::kPower9 ? "dcache-miss" : "unknown";
    ExpectRows(rig, "inst_type,hazard_reason,stall_reason", {"load,derat-miss," + stall, "store,derat-miss," + stall});
    // Two events, on four CPUs, for three seconds.
    EXPECT_NEAR(static_cast<double>(rig.Query("").summary().total().accesses()), 24e7, 1e6);
    EXPECT_EQ(MeanOf(rig, &v1::Measures::issue_cycles), model == Model::kPower10 ? 30 : 0);
  }
}

TEST(PowerTest, Power8AndAllTypesUseOneEvent) {
  for (const Model model : {Model::kPower8, Model::kPower10}) {
    LiveRig rig(model);
    rig.options.sampling.all_operations = model == Model::kPower10;
    ASSERT_TRUE(rig.Open().ok());
    ASSERT_EQ(EventsOn(rig, 0).size(), 1);
    EXPECT_EQ(EventsOn(rig, 0)[0]->attr.config, model == Model::kPower8 ? 0x10401E0 : 0x401E0);
  }
}

TEST(PowerTest, Power8RefusesToPassLoadsAndStoresOffAsLoads) {
  LiveRig rig(Model::kPower8);
  rig.options.sampling.stores = false;
  EXPECT_THAT(std::string(rig.Open().message()), HasSubstr("--ops"));
}

TEST(PowerTest, InvalidSamplesAreNoLoss) {
  LiveRig rig(Model::kPower9);
  rig.kernel.events_per_second = 1e7;
  rig.kernel.At(1.5, [&] { rig.kernel.DropInvalidSample(); });
  ExpectRows(rig, "op", {"load", "store"});
  EXPECT_EQ(std::pair(rig.ledger().invalid(), rig.ledger().lost()), std::pair(1UL, 0UL));
}

TEST(PowerTest, LockdownCostsOnlyTheHazards) {
  LiveRig rig(Model::kPower9);
  rig.kernel.events_per_second = 1e7;
  rig.kernel.traits.locked_down = true;
  ExpectRows(rig, "op,inst_type", {"load,unknown", "store,unknown"});
  EXPECT_THAT(rig.final_health.source.warnings(), ElementsAre(HasSubstr("hazards are unknown")));
}

TEST(SpeTest, OpensEveryPmuForLoadsAndStores) {
  LiveRig rig(Model::kNeoverse);
  ASSERT_TRUE(rig.Open().ok());
  EXPECT_EQ(std::pair(EventsOn(rig, 1).at(0)->attr.type, EventsOn(rig, 2).at(0)->attr.type), std::pair(9U, 12U));
  EXPECT_EQ(EventsOn(rig, 0).at(0)->attr.config, Bit(34) | Bit(33) | Bit(16) | 3);
  ExpectRows(rig, "op,mem,latency", {"load,RAM,192-207"});
  EXPECT_THAT(rig.final_health.source.warnings(), IsEmpty());
}

TEST(SpeTest, FollowsItsOptionsOrSaysWhyNot) {
  LiveRig rig(Model::kNeoverse);
  rig.options.rate.fixed_period = 100;
  rig.options.sampling = {.stores = false,
                          .branches = true,
                          .min_latency_cycles = 50,
                          .physical_addresses = false,
                          .required_events = 0x20,
                          .jitter = false};
  ASSERT_TRUE(rig.Open().ok());
  const perf::Attr attr = EventsOn(rig, 0).at(0)->attr;
  EXPECT_EQ(std::tuple(attr.config, attr.config1, attr.config2, attr.period),
            std::tuple(Bit(33) | Bit(32) | 1, 0x20, 50, 1024));

  rig.options.sampling.min_latency_cycles = 5000;
  EXPECT_THAT(std::string(rig.Open().message()), HasSubstr("at most 4095"));
  rig.options.sampling = {.required_events = event::kLlcMiss};
  EXPECT_THAT(std::string(rig.Open().message()), HasSubstr("cannot filter"));
}

TEST(SpeTest, DoesWithoutPhysicalAddressesWhereTheyAreRefused) {
  LiveRig rig(Model::kNeoverse);
  rig.kernel.traits.trusted = false;
  ExpectRows(rig, "mem", {"RAM"});
}

TEST(SpeTest, HearsSwitchesOnlyWithoutContextPackets) {
  for (const bool context : {true, false}) {
    LiveRig rig(Model::kNeoverse);
    rig.kernel.context_packets = context;
    rig.kernel.At(2.5, [&] { EXPECT_EQ(rig.kernel.OpenEvents(/*sampling=*/false).size(), context ? 4 : 8); });
    ExpectRows(rig, "tid", {"501"});
    EXPECT_EQ(rig.final_health.source.warnings_size(), context ? 0 : 1);
  }
}

TEST(ChoiceTest, AutoPassesOverAPmuThatDoesNotWorkAndSaysWhy) {
  LiveRig rig(Model::kSkylake);
  rig.kernel.traits.usable_precision = 0;
  ASSERT_TRUE(rig.Open().ok());
  EXPECT_EQ(rig.source->Describe().kind(), "timer");
  EXPECT_THAT(rig.source->why_not_better().value().cause, HasSubstr("does not support"));
}

TEST(StacksTest, APmuGivesCallChainsOnlyWhenAsked) {
  for (const Model model : {Model::kSkylake, Model::kZen5, Model::kPower10}) {
    for (const bool stacks : {false, true}) {
      LiveRig rig(model);
      if (stacks) rig.options.sampling.stacks = true;
      ASSERT_TRUE(rig.Open().ok());
      const perf::Attr attr = EventsOn(rig, 0).at(0)->attr;
      const std::string devices = rig.machine.root() + "/sys/bus/event_source/devices";
      EXPECT_EQ(attr.Samples(perf::sample::kCallchain), stacks);
      EXPECT_EQ(rig.source->Describe().abilities().stacks(), stacks);
      EXPECT_EQ(IsAllowedEvent(attr, devices), !stacks);
      EXPECT_TRUE(IsAllowedEvent(attr, devices, /*call_chains=*/true));
    }
  }
  LiveRig arm(Model::kNeoverse);
  arm.options.sampling.stacks = true;
  EXPECT_THAT(std::string(arm.Open().message()), HasSubstr("no call stacks"));
}

TEST(ChoiceTest, ASourceThatIsAskedForMustExist) {
  LiveRig rig(Model::kVirtual);
  rig.options.kind = "spe";
  EXPECT_THAT(std::string(rig.Open().message()), HasSubstr("no spe source: this is a virtual machine"));
}

}  // namespace
}  // namespace memd
