#include "daemon/engine/doctor.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include <cerrno>
#include <future>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/defaults.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "daemon/engine/doctor_attrs.h"
#include "daemon/kernel/privileges.h"
#include "daemon/naming/namer.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sources/live/live_source.h"
#include "daemon/sources/pmu/cpu_selection.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

using enum Finding::Verdict;

Finding SourceFinding(const Choice& choice) {
  if (const std::optional<Diagnosis>& why = choice.why_not_better) {
    const bool is_timer = choice.plan.method == SamplingPlan::Method::kTimer;
    return {"source", kLimit,
            (is_timer ? "the timer, which finds the loads and stores that threads wait for, with no level or latency: "
                      : "page faults only, which have no level or latency: ") +
                why->cause,
            why->fix};
  }
  std::vector<std::string> events;
  for (const SamplingPlan::Unit& unit : choice.plan.units) {
    for (const EventPlan& event : unit.events) events.push_back(event.name);
  }
  return {"source", kOk, absl::StrCat(choice.plan.kind, ": ", absl::StrJoin(events, " and "))};
}

// Opens every CPU's events and rings, as the daemon would, and closes them again.
void TryEveryCpu(const Machine& machine, Kernel kernel, ResolverLink& resolver, const SamplingPlan& plan,
                 uint64_t ring_budget_bytes, std::vector<Finding>& findings) {
  const Clock clock;
  TimerFeed timer(resolver, clock, {});
  CpuSet cpus(kernel, machine, plan,
              {plan.period.initial, ring_budget_bytes, plan.method == SamplingPlan::Method::kTimer ? &timer : nullptr});
  cpus.OpenMissing(machine.OnlineCpus(), /*sample=*/true);
  const CpuSet::Coverage coverage = cpus.coverage();
  Finding finding{"sampling", kOk, absl::StrCat(coverage.sampled, " of ", coverage.online, " CPUs")};
  if (coverage.sampled < coverage.wanted || coverage.wanted == 0) {
    const Diagnosis why = ExplainRefusal(coverage.error, machine);
    // A daemon waits for a busy PMU, and it may well be a daemon that has it.
    finding.verdict = coverage.sampled > 0 || ErrnoOf(coverage.error) == EBUSY ? kLimit : kProblem;
    absl::StrAppend(&finding.detail, ": ", why.cause);
    finding.fix = why.fix;
  }
  findings.push_back(finding);
  for (const std::vector<std::string>& warnings : {plan.warnings, cpus.Warnings()}) {
    for (const std::string& warning : warnings) findings.push_back({"detail", kLimit, warning});
  }
  Round unused;
  timer.Collect(/*period_ns=*/0, 0, unused);
}

Finding VersionFinding(const Machine& machine) {
  const perf::Processor& processor = machine.processor();
  const std::string model = processor.vendor == perf::Vendor::kArm
                                ? absl::StrCat("MIDR 0x", absl::Hex(processor.midr))
                                : absl::StrCat("family ", processor.family, " model ", processor.model);
  return {"versions", kOk,
          Printable(absl::StrCat("memctl ", kVersion, "; processor ", model, "; ", getpagesize() >> 10,
                                 " KiB pages; kernel ", machine.Read("/proc/sys/kernel/version")))};
}

constexpr absl::string_view kMaxSampleRate = "/proc/sys/kernel/perf_event_max_sample_rate";

// The kernel lowers that limit for all profilers, and for good, when it finds that interrupts take long.
Finding RateLimitFinding(int64_t before, int64_t after) {
  if (after >= before) return {"rate-limit", kOk, absl::StrCat("perf_event_max_sample_rate stayed at ", after)};
  return {"rate-limit", kLimit,
          absl::StrCat("the kernel lowered perf_event_max_sample_rate from ", before, " to ", after),
          absl::StrCat("run `sudo sysctl kernel.perf_event_max_sample_rate=", before, "` if a tool needs more")};
}

Finding LedgerFinding(const v1::Ledger& ledger) {
  std::vector<std::string> counters;
  for (const auto& [name, count] : Counters(ledger)) {
    if (count != 0) counters.push_back(absl::StrCat(name, " ", count));
  }
  return {"ledger", kOk, counters.empty() ? "no records" : absl::StrJoin(counters, ", ")};
}

}  // namespace

std::vector<Finding> Examine(bool for_bug_report) {
  DirectOpener direct_opener;
  AttrLog opener(direct_opener);
  EventIo io;
  const Machine machine;
  const uint64_t memlock_limit = RaiseLimits(DefaultRingBudget(machine.OnlineCpus().size()));
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const absl::StatusOr<std::unique_ptr<ResolverThread>> resolver = ResolverThread::Start(opener, /*for_command=*/false);
  if (!resolver.ok()) return {{"files", kProblem, std::string(resolver.status().message())}};
  std::vector<Finding> findings = Examine(machine, {opener, io}, **resolver, memlock_limit, files.rlim_cur);
  if (!for_bug_report) return findings;
  findings.insert(findings.begin() + 1, VersionFinding(machine));
  std::ranges::move(opener.Findings(), std::back_inserter(findings));
  return findings;
}

std::vector<Finding> Examine(const Machine& machine, Kernel kernel, ResolverLink& resolver,
                             uint64_t memlock_limit_bytes, uint64_t file_limit) {
  const size_t cpus = machine.OnlineCpus().size();
  std::vector<Finding> findings = {
      {"machine", kOk,
       Printable(absl::StrCat(machine.processor_name(), ", ", cpus, " CPUs", machine.IsVirtual() ? ", virtual" : "",
                              ", Linux ", machine.Read("/proc/sys/kernel/osrelease"), ", perf_event_paranoid ",
                              machine.Read("/proc/sys/kernel/perf_event_paranoid")))}};
  const absl::StatusOr<Choice> choice = ChooseSource({}, machine, kernel.opener);
  if (!choice.ok()) {
    findings.push_back({"source", kProblem, std::string(choice.status().message())});
    return findings;
  }
  findings.push_back(SourceFinding(*choice));
  const uint64_t wanted = DefaultRingBudget(cpus);
  const uint64_t allowed = std::min(wanted, RingAllowance(machine, memlock_limit_bytes));
  TryEveryCpu(machine, kernel, resolver, choice->plan, allowed, findings);

  findings.push_back({"memlock", kOk, absl::StrCat("rings may lock ", allowed >> 10, " KiB")});
  if (allowed < wanted / 2) {
    findings.back().verdict = kLimit;
    absl::StrAppend(&findings.back().detail, " of the ", wanted >> 10, " KiB wanted, so bursts may be lost");
    findings.back().fix = absl::StrCat("raise the limit with `ulimit -l ", wanted >> 10, "` or LimitMEMLOCK");
  }
  // For each CPU up to four events of the PMU, two of side band and a timer; then sockets, binaries and history.
  constexpr uint64_t kFilesPerCpu = 7, kOtherFiles = 256;
  if (const uint64_t needed = kFilesPerCpu * cpus + kOtherFiles; file_limit < needed) {
    findings.push_back({"files", kLimit, absl::StrCat("only ", file_limit, " files may be open"),
                        absl::StrCat("raise the limit with `ulimit -n ", needed, "` or LimitNOFILE")});
  }
  if (!machine.HadCapability(CAP_SYS_PTRACE) ||
      !(machine.HadCapability(CAP_DAC_READ_SEARCH) || machine.HadCapability(CAP_DAC_OVERRIDE))) {
    findings.push_back({"names", kLimit, "other users' older processes and private binaries would go unnamed",
                        "use sudo, or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"});
  } else if (!machine.HadCapability(CAP_SYSLOG) || machine.ReadNumber("/proc/sys/kernel/kptr_restrict") == 2) {
    findings.push_back({"names", kLimit, "the kernel's functions would go unnamed",
                        "grant CAP_SYSLOG, and keep kernel.kptr_restrict below 2"});
  } else {
    findings.push_back({"names", kOk, "every process's mappings and binaries can be read, and the kernel's symbols"});
  }
  return findings;
}

absl::StatusOr<DenseSampling> SampleDuring(absl::FunctionRef<void(SamplingSwitch)> work,
                                           const v1::QueryRequest& request) {
  ASSIGN_OR_RETURN(Query query, Query::Parse(request));
  DirectOpener opener;
  EventIo io;
  const Machine machine;
  const Clock clock;
  CpuMeter meter;
  AvoidReservedCpus(machine);  // The work must run where it is sampled.
  const int64_t rate_limit = machine.ReadNumber(kMaxSampleRate).value_or(0);
  ASSIGN_OR_RETURN(const Choice choice, ChooseSource({}, machine, opener));
  LiveSource::Options options;
  options.rate.fixed_period = choice.plan.period.least_steered;
  options.rate.cpu_budget = options.watch_cores_per_cpu = 1;  // It is over in seconds, so no budget applies.
  options.ring_budget_bytes = ClaimRingBudget(machine);
  ASSIGN_OR_RETURN(const std::unique_ptr<LiveSource> source,
                   LiveSource::Open(options, {{opener, io}, machine, clock, meter}));
  Control& control = source->control();
  if (const Health health = control.health(); health.state == v1::Status::STATE_BLIND) {
    return absl::FailedPreconditionError(absl::StrCat("cannot sample: ", health.reason));
  }

  Plan plan;
  plan.tables.push_back({KeyPacker(query.NeededKeys())});
  // Only a pipeline that counts by line suspects any, and so has the timer watch them.
  plan.tables.push_back({KeyPacker({KeyNamed("line")})});
  Pipeline pipeline(plan, *source, {});
  Finder finder(opener, clock, {.live = true});
  Symbolizer symbolizer(finder);
  v1::Summary summary;
  std::future<absl::Status> sampling = std::async(std::launch::async, [&] {
    return pipeline.Run([&](const Delivery& delivery) {
      for (const Tally& tally : delivery.tallies) {
        NameRows(tally.tables[0], plan.tables[0].packer, delivery.catalog, symbolizer,
                 [&](Table& rows) { query.Add(rows); });
        *summary.mutable_ledger() += tally.ledger;
      }
      return absl::OkStatus();
    });
  });
  const auto set_sampling = [&](bool on) { control.WaitUntilDone(control.AddHolds(on ? -1 : 1), absl::Seconds(30)); };
  work(set_sampling);
  *summary.mutable_source() = control.health().source;
  set_sampling(false);  // A pause collects all that the hardware holds.
  pipeline.Stop();
  RETURN_IF_ERROR(sampling.get());
  DenseSampling result{
      {},
      choice.plan.period.default_samples_per_second,
      {LedgerFinding(summary.ledger()), RateLimitFinding(rate_limit, machine.ReadNumber(kMaxSampleRate).value_or(0))}};
  RETURN_IF_ERROR(query.Finish(summary, [&](const v1::Answer& part, bool /*last*/) {
    result.answer.MergeFrom(part);
    return absl::OkStatus();
  }));
  return result;
}

}  // namespace memd
