#include "client/doctor/doctor.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/doctor/plausibility.h"
#include "client/doctor/workloads.h"
#include "client/render/json.h"
#include "daemon/engine/doctor.h"

namespace memd {
namespace {

using enum Finding::Verdict;

// By Finding::Verdict.
constexpr absl::string_view kVerdicts[] = {"ok", "limited", "problem", "skipped"};

bool HasProblem(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, kProblem, &Finding::verdict) > 0;
}

absl::Status SelfTest(Console& console, std::vector<Finding>& findings) {
  constexpr absl::Duration kEachWorkload = absl::Milliseconds(1500);
  console.Note("Running five workloads of known behaviour, for about fifteen seconds.");
  workloads::Results results;
  const auto work = [&](SamplingSwitch set_sampling) { results = workloads::RunAll(kEachWorkload, set_sampling); };
  ASSIGN_OR_RETURN(DenseSampling sampled, SampleDuring(work, SelfTestQuery(getpid())));
  std::ranges::move(JudgePlausibility(sampled.answer, results.cpu_time), std::back_inserter(findings));
  for (const Slowdown& slowdown : results.slowdowns) {
    findings.push_back(JudgeSlowdown(slowdown, SamplesOfThread(sampled.answer, slowdown.thread_name),
                                     sampled.default_samples_per_second));
  }
  std::ranges::move(sampled.findings, std::back_inserter(findings));
  return HasProblem(findings) ? absl::FailedPreconditionError("some of the source's answers are not plausible")
                              : absl::OkStatus();
}

absl::Status Check(bool self_test, Console& console, std::vector<Finding>& findings) {
  findings = Examine(/*for_bug_report=*/self_test);
  if (HasProblem(findings)) return absl::FailedPreconditionError("memd could not sample this host as this user");
  return self_test ? SelfTest(console, findings) : absl::OkStatus();
}

void Write(const std::vector<Finding>& findings, Format format, Console& console) {
  const std::vector<Heading> headings = {{"check"}, {"verdict"}, {"detail"}, {"fix"}};
  const std::unique_ptr<RowWriter> csv = format == Format::kCsv ? NewCsvWriter(headings, console) : nullptr;
  std::vector<std::string> objects;
  for (const Finding& finding : findings) {
    const absl::string_view verdict = kVerdicts[static_cast<size_t>(finding.verdict)];
    const absl::string_view cells[] = {finding.check, verdict, finding.detail, finding.fix};
    if (format == Format::kTable) {
      console.Write(absl::StrFormat("%-8s %-15s %s\n", verdict, finding.check, finding.detail));
      if (!finding.fix.empty()) console.Write(absl::StrFormat("%25sFix: %s\n", "", finding.fix));
    } else if (csv) {
      csv->Add(cells);
    } else {
      objects.push_back(ToJson(headings, cells));
    }
  }
  if (csv) csv->Flush();
  if (format == Format::kJson)
    console.Write(absl::StrCat("{\"findings\":[\n", absl::StrJoin(objects, ",\n"), "\n]}\n"));
}

}  // namespace

absl::Status Doctor(const DoctorOptions& options, DaemonClient& daemon, Console& console) {
  std::vector<Finding> findings;
  absl::Status status;
  const auto check = [&] { status = Check(options.self_test, console, findings); };
  if (options.self_test) daemon.PauseDuring(check).IgnoreError();  // There may be no daemon.
  if (findings.empty()) check();
  Write(findings, options.format, console);
  if (options.self_test && options.format == Format::kTable) {
    console.Write(absl::StrCat(status.ok() ? "\nWhat this source can tell is plausible. " : "\n",
                               "A bug report needs all of the output above.\n"));
  }
  return status;
}

}  // namespace memd
