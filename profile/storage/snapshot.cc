#include "profile/storage/snapshot.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "profile/query/moment.h"
#include "profile/query/window_query.h"
#include "profile/schema/ledger.h"
#include "profile/storage/stored.h"
#include "profile/window/window_choice.h"

namespace memd {
namespace {

class SnapshotBackend final : public Backend {
 public:
  SnapshotBackend(std::vector<WindowPtr> windows, Origin origin)
      : windows_(std::move(windows)), origin_(std::move(origin)) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override {
    const absl::StatusOr<WindowQuery> query = WindowQuery::Parse(request);
    return query.ok() ? query->Answer(Within(request), origin_, sink) : query.status();
  }

  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override {
    ASSIGN_OR_RETURN(const WindowQuery query, WindowQuery::Parse(request.query()));
    if (!request.cursor().empty()) return NoCursors();
    if (request.slices() != 0) return query.AnswerInSlices(Within(request.query()), request.slices(), origin_, sink);
    for (const WindowPtr& window : Within(request.query())) {
      absl::Status status = query.AnswerAsStream({&window, 1}, origin_, absl::StrCat(window->BoundOf(1)), sink);
      RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  absl::Status ListSamples(const v1::SamplesRequest& /*request*/, SamplesSink /*sink*/) override {
    return absl::FailedPreconditionError("a snapshot holds counts, not single samples; use report or watch");
  }

  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override {
    return SnapshotWriter(sink).Write(origin_.source, Within(request), origin_.all);
  }

  absl::StatusOr<v1::Status> GetStatus() override {
    v1::Status status;
    status.set_state(v1::Status::STATE_FINISHED);
    *status.mutable_source() = SourceOf(windows_, origin_);
    for (const WindowPtr& window : windows_) *status.mutable_ledger() += window->ledger;
    if (!windows_.empty()) {
      *status.mutable_start() = ToProto(origin_.kept.start());
      *status.mutable_end() = ToProto(origin_.kept.end());
    }
    return status;
  }

  absl::Time Now() const override { return windows_.empty() ? Backend::Now() : origin_.kept.end(); }

 private:
  std::vector<WindowPtr> Within(const auto& request) const {
    const absl::Time end = origin_.kept.end();
    return ChooseWindows(windows_, Resolve(request.since(), end, absl::InfinitePast()),
                         Resolve(request.until(), end, absl::InfiniteFuture()));
  }

  const std::vector<WindowPtr> windows_;
  const Origin origin_;
};

}  // namespace

absl::Status SnapshotWriter::Send(absl::string_view bytes) {
  constexpr size_t kPieceBytes = size_t{256} << 10;
  absl::Status status;
  for (size_t sent = 0; status.ok() && sent < bytes.size(); sent += kPieceBytes) {
    status = sink_(bytes.substr(sent, kPieceBytes));
  }
  return status;
}

absl::Status SnapshotWriter::Start(const v1::Source& source) {
  v1::Record record;
  *record.mutable_snapshot_start()->mutable_source() = source;
  return Send(EncodeRecord(record));
}

absl::Status SnapshotWriter::Add(const Window& window) { return Send(EncodeWindow(window).value_or("")); }

absl::Status SnapshotWriter::End() {
  v1::Record record;
  record.mutable_snapshot_end();
  return Send(EncodeRecord(record));
}

absl::Status SnapshotWriter::Write(const v1::Source& source, std::span<const WindowPtr> cover,
                                   std::vector<WindowPtr> all) {
  // Any that an answer may take in place of its parts goes along, so that answers stay the same.
  std::set<WindowPtr> longer;
  while (!all.empty()) {
    for (const WindowPtr& window : Coarsen(cover, all)) longer.insert(window);
    const int64_t longest = std::ranges::max(all, {}, &Window::length_seconds)->length_seconds;
    std::erase_if(all, [&](const WindowPtr& window) { return window->length_seconds == longest; });
  }
  for (const WindowPtr& window : cover) longer.erase(window);
  std::vector<WindowPtr> windows(cover.begin(), cover.end());
  windows.insert(windows.end(), longer.begin(), longer.end());
  std::ranges::sort(windows, {},
                    [](const WindowPtr& each) { return std::pair(each->last_sequence, each->length_seconds); });

  absl::Status status = Start(source);
  for (const WindowPtr& window : windows) {
    if (status.ok()) status = Add(*window);
  }
  return status.ok() ? End() : status;
}

std::unique_ptr<Backend> NewWindowsBackend(std::vector<WindowPtr> windows, Origin origin) {
  return std::make_unique<SnapshotBackend>(std::move(windows), std::move(origin));
}

absl::StatusOr<std::unique_ptr<Backend>> OpenSnapshot(const std::shared_ptr<Input>& file, const std::string& name) {
  const auto refuse = [&](absl::string_view why) {
    return absl::FailedPreconditionError(absl::StrCat(name, ": ", why));
  };
  const absl::StatusOr<StoredFile> stored = ReadStored(file);
  if (!stored.ok()) return refuse(stored.status().message());
  if (stored->has_later_version) return refuse("a later version of memd wrote this snapshot; upgrade memctl");
  const bool is_cut = stored->snapshot_source && !stored->has_snapshot_end;
  if (stored->windows.empty() && (is_cut || stored->damaged_bytes > 0)) {
    return refuse("this snapshot is cut short or damaged, and no window is whole; copy or take it again");
  }
  std::vector<WindowPtr> windows = ChooseWindows(stored->windows);
  Origin origin{
      .source = stored->snapshot_source.value_or(v1::Source()), .kept = CoverageOf(windows), .all = stored->windows};
  if (is_cut) {
    origin.warnings.emplace_back("the snapshot is cut short, so its last windows are missing; copy or take it again");
  } else if (stored->damaged_bytes > 0) {
    origin.warnings.push_back(absl::StrCat(stored->damaged_bytes, " damaged bytes of the snapshot were skipped"));
  }
  return NewWindowsBackend(std::move(windows), std::move(origin));
}

}  // namespace memd
