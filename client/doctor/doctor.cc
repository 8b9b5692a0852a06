#include "client/doctor/doctor.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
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

absl::Status SelfTest(DaemonClient& daemon, Console& console, std::vector<Finding>& findings) {
  constexpr absl::Duration kEachWorkload = absl::Milliseconds(1500);
  console.Note("Running five workloads of known behaviour, for about ten seconds.");
  v1::Answer answer;
  absl::Duration cpu_time;
  std::optional<absl::Status> sampled;
  const auto sample = [&] {
    sampled = SampleDuring([&] { cpu_time = workloads::RunAll(kEachWorkload); }, SelfTestQuery(getpid()),
                           [&](const v1::Answer& part, bool /*last*/) {
                             answer.MergeFrom(part);
                             return absl::OkStatus();
                           });
  };
  daemon.PauseDuring(sample).IgnoreError();  // There may be no daemon.
  if (!sampled) sample();
  if (!sampled.value().ok()) return sampled.value();
  std::ranges::move(JudgePlausibility(answer, cpu_time), std::back_inserter(findings));
  return absl::OkStatus();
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
    } else {
      csv ? csv->Add(cells) : objects.push_back(ToJson(headings, cells));
    }
  }
  if (csv) csv->Flush();
  if (format == Format::kJson)
    console.Write(absl::StrCat("{\"findings\":[\n", absl::StrJoin(objects, ",\n"), "\n]}\n"));
}

}  // namespace

absl::Status Doctor(const DoctorOptions& options, DaemonClient& daemon, Console& console) {
  std::vector<Finding> findings = Examine();
  absl::Status status;
  if (HasProblem(findings)) {
    status = absl::FailedPreconditionError("memd could not sample this host as this user");
  } else if (options.self_test) {
    status = SelfTest(daemon, console, findings);
    if (HasProblem(findings)) status = absl::FailedPreconditionError("some of the source's answers are not plausible");
  }
  Write(findings, options.format, console);
  if (status.ok() && options.self_test && options.format == Format::kTable)
    console.Write("\nWhat this source can tell is plausible.\n");
  return status;
}

}  // namespace memd
