#include "daemon/engine/engine.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/history/assembler.h"
#include "daemon/kernel/opener.h"
#include "daemon/naming/namer.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sources/recording.h"
#include "profile/query/moment.h"
#include "profile/query/window_query.h"
#include "profile/schema/ledger.h"
#include "profile/storage/snapshot.h"
#include "profile/storage/stored.h"

namespace memd {
namespace {

// Reports how far a recording has been read.
class WatchedSource final : public Source {
 public:
  WatchedSource(RecordingSource& recording, const EngineOptions& options) : recording_(recording), options_(options) {}

  absl::StatusOr<Round> NextRound() override {
    if (options_.progress) options_.progress(recording_.bytes_read(), recording_.total_bytes());
    return recording_.NextRound();
  }
  v1::Source Describe() const override { return recording_.Describe(); }

 private:
  RecordingSource& recording_;
  const EngineOptions& options_;
};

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

Plan PlanFor(const Query& query, Interval times) {
  Plan plan;
  const KeyList& keys = plan.tables.emplace_back(Plan::TablePlan{KeyPacker(query.NeededKeys())}).packer.keys();
  plan.has_extra_sums = Contains(keys, KeyNamed("events")) || Contains(keys, KeyNamed("hot_range"));
  plan.times = times;
  return plan;
}

// A small recording is read before more threads would have started.
Pipeline::Options SharedAmongCores(const std::string& path) {
  constexpr uint64_t kBytesPerThread = uint64_t{32} << 20, kMaxThreads = 16;
  cpu_set_t allowed;
  const uint64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : kMaxThreads;
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(path, error);
  Pipeline::Options options;
  options.threads = std::clamp<uint64_t>(error ? 1 : bytes / kBytesPerThread, 1, std::min(cores, kMaxThreads));
  options.max_tally_bytes *= std::min<size_t>(options.threads, 2);
  return options;
}

class Engine final : public Backend {
 public:
  Engine(EngineOptions options, std::shared_ptr<Input> opened)
      : options_(std::move(options)), opened_(std::move(opened)), finder_(opener_, clock_, {.symfs = options_.symfs}) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override;
  absl::StatusOr<v1::Status> GetStatus() override;
  bool HasAddresses() const override { return true; }

 private:
  // Runs the whole recording through `plan`. Returns its source, its ledger and the times of the samples counted.
  absl::StatusOr<v1::Summary> Run(const Plan& plan, Pipeline::Sink sink);
  absl::StatusOr<v1::Summary> RunOnce(const Plan& plan, Pipeline::Options& options, Pipeline::Sink sink);
  bool IsRepeatable() const {
    return opened_ == nullptr ? RecordingSource::IsRepeatable(options_.path) : opened_->size().has_value();
  }
  absl::Status AnswerInSlices(const v1::QueryRequest& request, uint32_t slices, WatchSink sink);
  absl::StatusOr<Interval> TimesOf(const v1::Moment& since, const v1::Moment& until);
  // Gives `sink` a window for each second of the range.
  absl::Status Assemble(const v1::Moment& since, const v1::Moment& until, absl::FunctionRef<absl::Status(Window)> sink);

  const EngineOptions options_;
  const std::shared_ptr<Input> opened_;  // May be null. A pipe can be opened only once.
  std::optional<v1::Status> status_;
  DirectOpener opener_;
  const Clock clock_;
  Finder finder_;
  Symbolizer symbolizer_{finder_};
};

// A first pass finds the contended lines, so that the second has all their samples.
absl::StatusOr<v1::Summary> Engine::Run(const Plan& plan, Pipeline::Sink sink) {
  constexpr size_t kCandidateLines = size_t{1} << 17, kWatchedLines = size_t{1} << 12;
  Pipeline::Options options = plan.by_second ? Pipeline::Options() : SharedAmongCores(options_.path);
  if (plan.listing) options.max_tally_bytes = size_t{256} << 10;  // So they are printed from the cache.
  if (Counter::ColumnsOf(plan).HasAny({Column::kLine, Column::kLineOffset, Column::kLinePlace}) && IsRepeatable()) {
    Plan search;
    search.only_finds_lines = true;
    options.watched = WatchList(kCandidateLines);
    absl::Status status = RunOnce(search, options, [](const Delivery&) { return absl::OkStatus(); }).status();
    RETURN_IF_ERROR(status);
    options.watched.KeepBest(kWatchedLines);
    options.keeps_watch_list = true;
  }
  return RunOnce(plan, options, sink);
}

absl::StatusOr<v1::Summary> Engine::RunOnce(const Plan& plan, Pipeline::Options& options, Pipeline::Sink sink) {
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordingSource> recording,
                   RecordingSource::Open(options_.path, options_.spe_table, opened_));
  WatchedSource source(*recording, options_);
  Pipeline pipeline(plan, source, options);

  v1::Summary summary;
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();
  absl::Status status = pipeline.Run([&](Delivery delivery) {
    for (const Tally& tally : delivery.tallies) {
      *summary.mutable_ledger() += tally.ledger;
      first = std::min(first, tally.first);
      last = std::max(last, tally.last);
    }
    return sink(std::move(delivery));
  });
  RETURN_IF_ERROR(status);
  options.watched = std::move(pipeline.watched());
  *summary.mutable_source() = source.Describe();
  if (first <= last) {
    *summary.mutable_start() = ToProto(first);
    *summary.mutable_end() = ToProto(last);
    if (recording->has_times()) *summary.mutable_covered() = ToProto(last - first);
  }
  return summary;
}

absl::StatusOr<Interval> Engine::TimesOf(const v1::Moment& since, const v1::Moment& until) {
  if (since.kind_case() == v1::Moment::KIND_NOT_SET && until.kind_case() == v1::Moment::KIND_NOT_SET) return Interval{};
  if (!IsRepeatable()) {
    return absl::InvalidArgumentError("a time range needs a recording that can be read twice; save this one to a file");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordingSource> recording,
                   RecordingSource::Open(options_.path, std::nullopt, opened_));
  const std::optional<int64_t> offset_ns = recording->metadata().wall_clock_offset_ns;
  if ((since.has_time() || until.has_time()) && !offset_ns) {
    return absl::InvalidArgumentError(
        "this recording does not know the time of day (`perf record -k` notes it); count back from its end, as in 30s");
  }
  ASSIGN_OR_RETURN(const v1::Status whole, GetStatus());
  const absl::Duration offset = absl::Nanoseconds(offset_ns.value_or(0));
  const absl::Time end = FromProto(whole.end()) + absl::Nanoseconds(1) + offset;
  const auto nanos = [&](const v1::Moment& moment, absl::Time unset) {
    return static_cast<uint64_t>(std::max<int64_t>(absl::ToUnixNanos(Resolve(moment, end, unset) - offset), 0));
  };
  Interval times{nanos(since, absl::InfinitePast()), nanos(until, absl::InfiniteFuture())};
  // A daemon answers for an instant with its whole window. A recording has no windows.
  if (times.end - times.begin == 1) times.end = times.begin + absl::ToInt64Nanoseconds(absl::Seconds(1));
  return times;
}

absl::Status Engine::Query(const v1::QueryRequest& request, AnswerSink sink) {
  ASSIGN_OR_RETURN(memd::Query query, memd::Query::Parse(request));
  ASSIGN_OR_RETURN(const Interval times, TimesOf(request.since(), request.until()));
  const Plan plan = PlanFor(query, times);
  absl::StatusOr<v1::Summary> summary = Run(plan, [&](Delivery delivery) {
    for (Tally& tally : delivery.tallies) {
      NameRows(RowTable(std::move(tally.tables[0])), plan.tables[0].packer, delivery.catalog, symbolizer_,
               [&](Table& rows) { query.Add(rows); });
    }
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(summary.status());
  if (query.memory_only() && query.not_memory() == summary->ledger().decoded()) return NoMemorySamples(*summary);
  return query.Finish(*std::move(summary), sink);
}

absl::Status Engine::Assemble(const v1::Moment& since, const v1::Moment& until,
                              absl::FunctionRef<absl::Status(Window)> sink) {
  ASSIGN_OR_RETURN(const Interval times, TimesOf(since, until));
  const auto time_of = [](uint64_t time_ns) {
    return absl::FromUnixNanos(static_cast<int64_t>(std::min(time_ns, LowBits(63))));
  };
  const Plan plan = WindowPlan();
  Assembler assembler(plan, symbolizer_, {.max_open_bytes = size_t{256} << 20});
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
  return Run(plan, assemble).status();
}

absl::Status Engine::AnswerInSlices(const v1::QueryRequest& request, uint32_t slices, WatchSink sink) {
  ASSIGN_OR_RETURN(const memd::Query parsed, memd::Query::Parse(request));
  if (!IsRepeatable())
    return absl::InvalidArgumentError("this needs a recording that can be read twice; save it to a file");
  const absl::StatusOr<Interval> times = TimesOf(request.since(), request.until());
  ASSIGN_OR_RETURN(const v1::Status whole, times.ok() ? GetStatus() : times.status());
  const auto nanos = [](const google::protobuf::Timestamp& time) {
    return static_cast<uint64_t>(absl::ToUnixNanos(FromProto(time)));
  };
  Plan plan = PlanFor(parsed, {nanos(whole.start()), nanos(whole.end()) + 1});
  plan.times.Narrow(*times);
  if (plan.times.begin >= plan.times.end) return absl::OkStatus();
  plan.slice_ns = (plan.times.end - plan.times.begin - 1) / std::min(slices, kMaxSlices) + 1;

  std::map<int64_t, std::pair<memd::Query, v1::Ledger>> by_slice;
  const absl::StatusOr<v1::Summary> all = Run(plan, [&](const Delivery& delivery) {
    for (const Tally& tally : delivery.tallies) {
      auto& [query, ledger] =
          by_slice.try_emplace(tally.second, memd::Query::Parse(request).value(), v1::Ledger()).first->second;
      NameRows(tally.tables[0], plan.tables[0].packer, delivery.catalog, symbolizer_,
               [&query = query](Table& rows) { query.Add(rows); });
      ledger += tally.ledger;
    }
    return absl::OkStatus();
  });
  absl::Status status = all.status();
  for (auto slice = by_slice.begin(); status.ok() && slice != by_slice.end(); ++slice) {
    const absl::Duration length = absl::Nanoseconds(plan.slice_ns);
    const absl::Time start = absl::UnixEpoch() + absl::Nanoseconds(plan.times.begin) + slice->first * length;
    v1::Summary summary = *all;
    *summary.mutable_ledger() = slice->second.second;
    *summary.mutable_start() = ToProto(start);
    *summary.mutable_end() = ToProto(start + length);
    if (summary.has_covered()) *summary.mutable_covered() = ToProto(length);
    status = slice->second.first.Finish(std::move(summary), [&](const v1::Answer& part, bool last) {
      return sink(StreamPart(part, /*late=*/false, last ? absl::StrCat(slice->first) : ""));
    });
  }
  return status;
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
  ASSIGN_OR_RETURN(const Interval times, TimesOf(request.since(), request.until()));
  Plan plan;
  SampleNamer namer(plan.listing.emplace(listing.NeededKeys()), symbolizer_);
  plan.by_second = true;
  plan.times = times;
  absl::StatusOr<v1::Summary> summary = Run(plan, [&](const Delivery& delivery) {
    for (const Tally& tally : delivery.tallies) {
      const Table& table = namer.Name(tally.listed, delivery.catalog);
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
  if (status_) return *status_;
  const absl::StatusOr<v1::Summary> summary = Run({}, [](const Delivery&) { return absl::OkStatus(); });
  RETURN_IF_ERROR(summary.status());
  v1::Status& status = status_.emplace();
  status.set_state(v1::Status::STATE_FINISHED);
  *status.mutable_source() = summary->source();
  *status.mutable_ledger() = summary->ledger();
  if (summary->has_start()) {
    *status.mutable_start() = summary->start();
    *status.mutable_end() = summary->end();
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
