#include "test/fuzz/questions.h"

#include "base/printable.h"
#include "base/status_macros.h"
#include "daemon/engine/engine.h"
#include "profile/analysis/analyses.h"
#include "profile/explain/explain.h"
#include "profile/export/pprof.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {

std::optional<v1::Answer> CheckedAnswer(Backend& backend, absl::string_view keys, absl::string_view filters) {
  v1::Answer answer;
  if (!backend.Query(fixtures::Ask(keys, filters), fixtures::Into(answer)).ok()) return std::nullopt;
  uint64_t samples = 0;
  for (const v1::Row& row : answer.rows()) {
    samples += row.measures().samples();
    for (const std::string& value : row.values()) Require(value == Printable(value), "values are printable");
  }
  const v1::Source& source = answer.summary().source();
  for (const std::string& text :
       {source.host(), source.processor(), absl::StrJoin(source.events(), ""), absl::StrJoin(source.warnings(), "")})
    Require(text == Printable(text), "a source's text is printable");
  const v1::Ledger& ledger = answer.summary().ledger();
  Require(ledger.decoded() == ledger.counted() + ledger.not_memory() + ledger.filtered(), "the ledger adds up");
  // A stored ledger and each stored table are whatever their file says, and so need not agree.
  if (backend.HasAddresses()) Require(samples == ledger.counted(), "the rows have the samples that were counted");
  return answer;
}

absl::StatusOr<std::string> SnapshotOf(Backend& backend) {
  std::string bytes;
  absl::Status status = backend.Snapshot({}, [&](absl::string_view piece) {
    bytes.append(piece.data(), piece.size());
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  return bytes;
}

void AskQuestion(size_t index, Backend& backend) {
  const auto discard = [](const auto& /*message*/) { return absl::OkStatus(); };
  v1::AnalysisRequest analysis;
  analysis.set_symbol("main");
  v1::WatchRequest watch;
  *watch.mutable_query() = fixtures::Ask("workload,events");
  const std::array<std::function<void()>, kQuestions> questions = {
      [&] { CheckedAnswer(backend, "mem,snoop,tlb"); },
      [&] { CheckedAnswer(backend, "comm,pid,cgroup,dso,symbol,dso_daddr,symbol_daddr,cpu_node,data_node"); },
      [&] { CheckedAnswer(backend, "code,binary,symbol_to,events,stall_reason", "op=load op=branch"); },
      [&] {
        backend.ListSamples(fixtures::Ask<v1::SamplesRequest>("time,cpu,comm,ip,daddr,symbol,latency,period"), discard)
            .IgnoreError();
      },
      [&] { backend.Watch(watch, discard).IgnoreError(); },
      [&] { AnalyzeSharing(analysis, backend).IgnoreError(); },
      [&] { AnalyzeLatency(analysis, backend).IgnoreError(); },
      [&] { AnalyzeTlb(analysis, backend).IgnoreError(); },
      [&] { AnalyzeNuma(analysis, backend).IgnoreError(); },
      [&] { AnalyzeInstructions(analysis, backend).IgnoreError(); },
      [&] { AnalyzeDiff({}, backend, backend).IgnoreError(); },
      [&] { Explain({}, backend).IgnoreError(); },
      [&] { MakePprof({}, backend).IgnoreError(); },
  };
  questions.at(index)();
}

std::string SimulatedSnapshot(uint32_t seconds) {
  const fixtures::TempDir directory;
  fixtures::Simulation{.records_per_cpu_second = 100, .cpus = 1, .seconds = seconds, .plain_functions = 1}.WriteTo(
      directory.path());
  return SnapshotOf(*NewEngine({.path = directory / "simulated.data"})).value();
}

}  // namespace memd::fuzz
