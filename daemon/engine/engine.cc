#include "daemon/engine/engine.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/engine/recording_tables.h"
#include "daemon/history/assembler.h"
#include "daemon/kernel/opener.h"
#include "daemon/naming/namer.h"
#include "daemon/sources/recording.h"
#include "profile/query/stream_part.h"
#include "profile/query/window_query.h"
#include "profile/storage/snapshot.h"
#include "profile/storage/stored.h"

namespace memd {
namespace {

absl::Status NoMemorySamples(const v1::Summary& summary) {
  const v1::Source& source = summary.source();
  const v1::Ledger& ledger = summary.ledger();
  std::string holds = absl::StrCat(ledger.decoded(), ledger.decoded() == 1 ? " sample" : " samples");
  constexpr int kMaxNamed = 3;
  for (int i = 0; i < std::min(source.events_size(), kMaxNamed); ++i) {
    absl::StrAppend(&holds, i == 0 ? " of " : ", ", source.events(i));
  }
  if (source.events_size() > kMaxNamed)
    absl::StrAppend(&holds, " and ", source.events_size() - kMaxNamed, " more events");
  if (ledger.malformed() > 0) absl::StrAppend(&holds, ", and ", ledger.malformed(), " damaged or incomplete");
  for (const std::string& warning : source.warnings()) absl::StrAppend(&holds, "; ", warning);
  return absl::FailedPreconditionError(
      absl::StrCat(source.recording(), " has no memory samples (it holds ", holds,
                   "). Record with `perf mem record`, or without a PMU with `perf record -d -e page-faults`"));
}

class Engine final : public Backend {
 public:
  Engine(EngineOptions options, std::shared_ptr<Input> opened)
      : finder_(opener_, clock_, {.symfs = options.symfs}), passes_(std::move(options), std::move(opened), finder_) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override;
  absl::StatusOr<v1::Status> GetStatus() override;
  void Expect(const v1::QueryRequest& request, uint32_t slices) override;
  bool HasAddresses() const override { return true; }

 private:
  absl::StatusOr<RecordingTables::Need> NeedOf(const memd::Query& query, const v1::QueryRequest& request,
                                               uint32_t slices);
  absl::Status AnswerInSlices(const v1::QueryRequest& request, uint32_t slices, WatchSink sink);
  // Gives `sink` a window for each second of the range.
  absl::Status Assemble(const v1::Moment& since, const v1::Moment& until, absl::FunctionRef<absl::Status(Window)> sink);

  DirectOpener opener_;
  const Clock clock_;
  Finder finder_;
  Symbolizer symbolizer_{finder_};
  RecordingPasses passes_;
  RecordingTables tables_{passes_, symbolizer_};
};

absl::StatusOr<RecordingTables::Need> Engine::NeedOf(const memd::Query& query, const v1::QueryRequest& request,
                                                     uint32_t slices) {
  if (slices != 0 && !passes_.IsRepeatable())
    return absl::InvalidArgumentError("this needs a recording that can be read twice; save it to a file");
  ASSIGN_OR_RETURN(const Interval times, passes_.TimesOf(request.since(), request.until()));
  return RecordingTables::Need{query.NeededKeys(), times, std::min(slices, kMaxSlices)};
}

// What is wrong with a question is said when it is asked.
void Engine::Expect(const v1::QueryRequest& request, uint32_t slices) {
  const absl::StatusOr<memd::Query> query = memd::Query::Parse(request);
  if (!query.ok()) return;
  if (absl::StatusOr<RecordingTables::Need> need = NeedOf(*query, request, slices); need.ok())
    tables_.Expect(*std::move(need));
}

absl::Status Engine::Query(const v1::QueryRequest& request, AnswerSink sink) {
  ASSIGN_OR_RETURN(memd::Query query, memd::Query::Parse(request));
  ASSIGN_OR_RETURN(const RecordingTables::Need need, NeedOf(query, request, /*slices=*/0));
  ASSIGN_OR_RETURN(RecordingTables::Summaries counted,
                   tables_.Give(need, [&](int64_t, Table& rows) { query.Add(rows); }));
  if (query.memory_only() && query.not_memory() == counted.whole.ledger().decoded())
    return NoMemorySamples(counted.whole);
  return query.Finish(std::move(counted.whole), sink);
}

absl::Status Engine::Assemble(const v1::Moment& since, const v1::Moment& until,
                              absl::FunctionRef<absl::Status(Window)> sink) {
  ASSIGN_OR_RETURN(const Interval times, passes_.TimesOf(since, until));
  const auto time_of = [](uint64_t time_ns) {
    return absl::FromUnixNanos(static_cast<int64_t>(std::min(time_ns, LowBits(63))));
  };
  const Plan plan = WindowPlan();
  Assembler assembler(plan, symbolizer_, {.max_open_bytes = size_t{256} << 20, .names = {}});
  uint64_t sequence = 0;
  const auto assemble = [&](Delivery delivery) {
    absl::Status status;
    assembler.Add(delivery, [&](Window window) {
      window.first_sequence = window.last_sequence = ++sequence;
      if (status.ok() && window.coverage.Overlaps(time_of(times.begin), time_of(times.end))) {
        status = sink(std::move(window));
      }
    });
    return status;
  };
  return passes_.Run(plan, assemble).status();
}

absl::Status Engine::AnswerInSlices(const v1::QueryRequest& request, uint32_t slices, WatchSink sink) {
  ASSIGN_OR_RETURN(const memd::Query parsed, memd::Query::Parse(request));
  ASSIGN_OR_RETURN(const RecordingTables::Need need, NeedOf(parsed, request, slices));
  std::map<int64_t, memd::Query> queries;
  const auto query_of = [&](int64_t slice) -> memd::Query& {
    const auto found = queries.find(slice);
    return (found != queries.end() ? found : queries.emplace(slice, memd::Query::Parse(request).value()).first)->second;
  };
  ASSIGN_OR_RETURN(RecordingTables::Summaries counted,
                   tables_.Give(need, [&](int64_t slice, Table& rows) { query_of(slice).Add(rows); }));
  for (auto& [slice, summary] : counted.by_slice) {
    const std::string cursor = absl::StrCat(slice);
    RETURN_IF_ERROR(query_of(slice).Finish(std::move(summary), [&](const v1::Answer& part, bool last) {
      return SendStreamPart(part, /*late=*/false, last ? cursor : "", sink);
    }));
  }
  return absl::OkStatus();
}

absl::Status Engine::Watch(const v1::WatchRequest& request, WatchSink sink) {
  if (request.slices() != 0) return AnswerInSlices(request.query(), request.slices(), sink);
  ASSIGN_OR_RETURN(const WindowQuery query, WindowQuery::Parse(request.query()));
  if (!request.cursor().empty()) return NoCursors();
  return Assemble(request.query().since(), request.query().until(), [&](Window window) {
    const std::string cursor = absl::StrCat(window.BoundOf(1));
    const WindowPtr shared = std::make_shared<const Window>(std::move(window));
    return query.AnswerAsStream({&shared, 1}, {}, cursor, sink);
  });
}

absl::Status Engine::Snapshot(const v1::SnapshotRequest& request, BytesSink sink) {
  SnapshotWriter writer(sink);
  absl::Status status = writer.Start({});
  if (status.ok())
    status = Assemble(request.since(), request.until(), [&](const Window& window) { return writer.Add(window); });
  return status.ok() ? writer.End() : status;
}

absl::Status Engine::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  ASSIGN_OR_RETURN(Listing listing, Listing::Parse(request));
  ASSIGN_OR_RETURN(const Interval times, passes_.TimesOf(request.since(), request.until()));
  Plan plan;
  SampleNamer namer(plan.listing.emplace(listing.NeededKeys()), symbolizer_);
  plan.by_second = true;
  plan.times = times;
  absl::StatusOr<v1::Summary> summary = passes_.Run(plan, [&](const Delivery& delivery) {
    for (const Tally& tally : delivery.tallies) {
      const Table& table = namer.Name(tally.listed, delivery.catalog, tally.stacks);
      listing.Add(table, namer.has_continued());
    }
    return listing.Release(std::max<int64_t>(absl::ToUnixNanos(delivery.settled), 0), sink);
  });
  RETURN_IF_ERROR(summary.status());
  RETURN_IF_ERROR(listing.Release(kUnknown, sink));
  v1::Samples closing;
  *closing.mutable_summary() = *std::move(summary);
  v1::Ledger& ledger = *closing.mutable_summary()->mutable_ledger();
  ledger.set_counted(listing.released());
  ledger.set_filtered(ledger.decoded() - ledger.counted());
  return sink(closing);
}

absl::StatusOr<v1::Status> Engine::GetStatus() {
  ASSIGN_OR_RETURN(const v1::Summary whole, passes_.Survey());
  v1::Status status;
  status.set_state(v1::Status::STATE_FINISHED);
  *status.mutable_source() = whole.source();
  *status.mutable_ledger() = whole.ledger();
  if (whole.has_start()) {
    *status.mutable_start() = whole.start();
    *status.mutable_end() = whole.end();
  }
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> OpenFile(EngineOptions options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Input> input, RecordingSource::OpenFirstFile(options.path, options.rereads));
  std::array<uint8_t, perf_data::kPreambleSize> start{};
  if (ReadFully(*input, 0, start).ok() && IsStored(start)) {
    return OpenSnapshot(std::move(input), RecordingSource::DisplayName(options.path));
  }
  return std::make_unique<Engine>(std::move(options), std::move(input));
}

std::unique_ptr<Backend> NewEngine(EngineOptions options) {
  return std::make_unique<Engine>(std::move(options), nullptr);
}

}  // namespace memd
