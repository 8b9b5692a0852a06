#include "daemon/engine/command_profiler.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "daemon/engine/command_windows.h"
#include "daemon/history/assembler.h"
#include "daemon/kernel/opener.h"
#include "daemon/pipeline/handoff.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sources/live/command_source.h"
#include "profile/window/roles.h"

namespace memd {
namespace {

// A second of a command on 64 busy CPUs fits this with all its detail.
constexpr size_t kMaxWindowBytes = size_t{8} << 20;
// For all windows, compressed. With the limits below, memctl stays within a few hundred MiB however long it runs.
constexpr size_t kMaxKeptBytes = size_t{64} << 20;
// For tallies that wait while symbols are read from a slow disk, and likewise for windows that are still open.
constexpr size_t kMaxWaitingBytes = size_t{64} << 20;

// The kernel takes longer to list its symbols than the rest of a short run takes, and both the source and the namer
// need that list. So it is copied once, and again only after the modules have changed.
class KallsymsCopyingOpener final : public DirectOpener {
 public:
  absl::StatusOr<Fd> OpenKernelSymbols() override {
    const MutexLock lock(mutex_);
    if (std::string modules = ReadText("/proc/modules").value_or(""); !copy_.valid() || modules != modules_) {
      ASSIGN_OR_RETURN(copy_, Copy(DirectOpener::OpenKernelSymbols()));
      modules_ = std::move(modules);
    }
    return CheckedFd(fcntl(copy_.get(), F_DUPFD_CLOEXEC, 0), "kallsyms");
  }

 private:
  static absl::StatusOr<Fd> Copy(const absl::StatusOr<Fd>& file) {
    RETURN_IF_ERROR(file.status());
    ASSIGN_OR_RETURN(Fd copy, CheckedFd(memfd_create("kallsyms", MFD_CLOEXEC), "kallsyms"));
    std::array<char, 16384> buffer;
    while (true) {
      ASSIGN_OR_RETURN(const size_t size,
                       CheckedSize(TEMP_FAILURE_RETRY(read(file->get(), buffer.data(), buffer.size()))));
      if (size == 0) return copy;
      RETURN_IF_ERROR(WriteAll(copy, {buffer.data(), size}));
    }
  }

  Mutex mutex_;
  Fd copy_ ABSL_GUARDED_BY(mutex_);
  std::string modules_ ABSL_GUARDED_BY(mutex_);
};

// One thread reads the rings and counts. Another names the rows, so that reading a large binary loses no samples.
class Profiler final : public CommandProfiler {
 public:
  ~Profiler() override { Stop(); }

  absl::Status Open(uint32_t pid, const Options& options) {
    ASSIGN_OR_RETURN(
        source_, CommandSource::Open({.pid = pid, .kind = options.source, .fixed_period = options.period}, finder_));
    naming_thread_ = std::jthread(&Profiler::NameTallies, this);
    counting_thread_ = std::jthread(&Profiler::CountSamples, this);
    *run_.mutable_start() = ToProto(clock_.Now());
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Backend>> Finish() override {
    *run_.mutable_end() = ToProto(clock_.Now());
    Stop();
    RETURN_IF_ERROR(counted_);
    v1::Source source = source_->Describe();
    *source.mutable_run() = run_;
    return std::move(windows_).ToBackend(source);
  }

 private:
  void Stop() {
    if (!counting_thread_.joinable()) return;
    source_->Finish();
    counting_thread_.join();
    naming_thread_.join();
  }

  void CountSamples() {
    counted_ = Pipeline(plan_, *source_, {}).Run([this](Delivery delivery) {
      handoff_.Send(std::move(delivery));
      return absl::OkStatus();
    });
    handoff_.Close();
  }

  void NameTallies() {
    Symbolizer symbolizer(finder_);
    Assembler assembler(plan_, symbolizer, {kMaxWindowBytes, kMaxWaitingBytes});
    while (const std::unique_ptr<Delivery> delivery = handoff_.Receive())
      assembler.Add(*delivery, [this](Window window) { windows_.Add(std::move(window)); });
  }

  const Plan plan_ = WindowPlanWithSecret();
  KallsymsCopyingOpener opener_;
  const Clock clock_;
  Finder finder_{opener_, clock_, {.live = true}};
  std::unique_ptr<CommandSource> source_;
  v1::TimeRange run_;
  Handoff handoff_{{.max_bytes = kMaxWaitingBytes, .exact_tables = kExactWindowTables}};
  // Each belongs to its thread until that has been joined.
  absl::Status counted_;
  CommandWindows windows_{{.max_bytes = kMaxKeptBytes, .max_window_bytes = kMaxWindowBytes}};
  std::jthread naming_thread_;
  std::jthread counting_thread_;
};

}  // namespace

std::vector<std::string> CommandProfiler::SourceNames() { return memd::SourceNames(); }

absl::Status CommandProfiler::CheckQuery(const v1::QueryRequest& query) {
  KeyList keys;
  for (const std::string& name : query.keys()) keys.push_back(KeyNamed(name));
  for (const v1::Filter& filter : query.filters()) keys.push_back(KeyNamed(filter.key()));
  // The windows themselves tell the time, and memctl works out the keys that are not counted.
  std::erase_if(keys, [](const Key* key) { return key->kind == Key::Kind::kTime || !key->is_counted(); });
  return CheckKept(keys);
}

absl::StatusOr<std::unique_ptr<CommandProfiler>> CommandProfiler::Start(uint32_t pid, const Options& options) {
  auto profiler = std::make_unique<Profiler>();
  RETURN_IF_ERROR(profiler->Open(pid, options));
  return profiler;
}

}  // namespace memd
