#include "daemon/engine/recording_passes.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/status_macros.h"
#include "daemon/sources/code/recorded_rules.h"
#include "daemon/sources/recording.h"
#include "profile/query/moment.h"
#include "profile/schema/ledger.h"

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

bool NeedsLines(const Plan& plan) {
  return Counter::ColumnsOf(plan).HasAny({Column::kLine, Column::kLineOffset, Column::kLinePlace});
}

absl::Status Discard(const Delivery& /*delivery*/) { return absl::OkStatus(); }

}  // namespace

bool RecordingPasses::IsRepeatable() const {
  return opened_ == nullptr ? RecordingSource::IsRepeatable(options_.path) : opened_->size().has_value();
}

absl::Status RecordingPasses::FindLinesFor(const Plan& plan) {
  constexpr size_t kCandidateLines = size_t{1} << 17, kWatchedLines = size_t{1} << 12;
  if (contended_lines_ || !NeedsLines(plan) || !IsRepeatable()) return absl::OkStatus();
  Plan search;
  search.only_finds_lines = true;
  Pipeline::Options options = SharedAmongCores(options_.path);
  options.watched = WatchList(kCandidateLines);
  RETURN_IF_ERROR(RunOnce(search, options, Discard).status());
  contended_lines_.emplace(std::move(options.watched)).KeepBest(kWatchedLines);
  return absl::OkStatus();
}

absl::StatusOr<v1::Summary> RecordingPasses::Run(const Plan& plan, Pipeline::Sink sink) {
  Pipeline::Options options = plan.by_second ? Pipeline::Options() : SharedAmongCores(options_.path);
  if (plan.listing) options.max_tally_bytes = size_t{256} << 10;  // So they are printed from the cache.
  if (!plan.by_second && plan.tables.size() > 1) options.max_tally_bytes *= 2;
  RETURN_IF_ERROR(FindLinesFor(plan));
  if (contended_lines_ && NeedsLines(plan)) {
    options.watched = *contended_lines_;
    options.keeps_watch_list = true;
  }
  return RunOnce(plan, options, sink);
}

absl::StatusOr<v1::Summary> RecordingPasses::Survey(const Plan& next) {
  RETURN_IF_ERROR(FindLinesFor(next));
  return whole_ ? *whole_ : Run({}, Discard);
}

absl::StatusOr<v1::Summary> RecordingPasses::RunOnce(Plan plan, Pipeline::Options& options, Pipeline::Sink sink) {
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordingSource> recording,
                   RecordingSource::Open(options_.path, options_.spe_table, opened_));
  WatchedSource source(*recording, options_);
  plan.open_frame_rules = FrameRulesFrom(finder_);
  Pipeline pipeline(plan, source, options);
  if (!pipeline.needs_model()) recording->LeaveOutSideBand();

  v1::Summary summary;
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();
  RETURN_IF_ERROR(pipeline.Run([&](Delivery delivery) {
    for (const Tally& tally : delivery.tallies) {
      *summary.mutable_ledger() += tally.ledger;
      first = std::min(first, tally.first);
      last = std::max(last, tally.last);
    }
    return sink(std::move(delivery));
  }));
  options.watched = std::move(pipeline.watched());
  *summary.mutable_source() = source.Describe();
  if (first <= last) {
    *summary.mutable_start() = ToProto(first);
    *summary.mutable_end() = ToProto(last);
    if (recording->has_times()) *summary.mutable_covered() = ToProto(last - first);
  }
  if (plan.times == Interval{}) whole_ = summary;
  return summary;
}

absl::StatusOr<Interval> RecordingPasses::TimesOf(const v1::Moment& since, const v1::Moment& until) {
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
  ASSIGN_OR_RETURN(const v1::Summary whole, Survey());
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

}  // namespace memd
