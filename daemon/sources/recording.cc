#include "daemon/sources/recording.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "daemon/discovery/cgroup_path.h"
#include "daemon/sources/describe.h"
#include "daemon/sources/open_input.h"

namespace memd {
namespace {

namespace fs = std::filesystem;
using perf_data::RecordStream;

// The side band that explains a sample of pass N is read by pass N+1, and is known to be in order after pass N+2.
constexpr size_t kPassesAhead = 2;
// Samples that cannot be read again are held in memory. A pass that grows beyond this is ended early.
constexpr size_t kMaxHeldBytes = size_t{32} << 20;
// Batched PEBS samples can be this much older than the records around them.
constexpr uint64_t kMaxLatenessNs = 2'000'000'000;
// Sample records need no decoder state, so their chunks take turns on as many streams as there can be threads.
constexpr uint32_t kSampleStreams = 64;

absl::Status About(const std::string& path, const absl::Status& status) {
  return absl::FailedPreconditionError(absl::StrCat(RecordingSource::DisplayName(path), ": ", status.message()));
}

std::string FirstFile(const std::string& path) {
  std::error_code error;
  return path != "-" && fs::is_directory(path, error) ? (fs::path(path) / "data").string() : path;
}

// In a file or a block, a chunk takes in the side band between its runs, which the decoder skips.
size_t JoinedSize(const Chunk& chunk, const perf_data::SampleRun& run) {
  if (run.file_offset) return *run.file_offset - chunk.file_offset + run.bytes.size();
  return (run.block != nullptr ? run.bytes.data() - chunk.memory : chunk.size) + run.bytes.size();
}

bool CanJoin(const Chunk& chunk, const perf_data::SampleRun& run) {
  return std::holds_alternative<const perf::EventSet*>(chunk.format) &&
         (chunk.file != nullptr) == run.file_offset.has_value() && !(run.file_offset && run.follows_foreign_bytes) &&
         JoinedSize(chunk, run) <= RecordStream::kMaxItemBytes;
}

}  // namespace

std::string RecordingSource::DisplayName(const std::string& path) {
  return path == "-" ? "standard input" : Printable(path);
}

absl::StatusOr<std::unique_ptr<Input>> RecordingSource::OpenFirstFile(const std::string& path, bool needs_seeking) {
  absl::StatusOr<std::unique_ptr<Input>> input = OpenInput(FirstFile(path), needs_seeking);
  if (!input.ok()) return About(FirstFile(path), input.status());
  return input;
}

absl::StatusOr<std::unique_ptr<RecordingSource>> RecordingSource::Open(const std::string& path,
                                                                       std::optional<spe::SourceTable> spe_table,
                                                                       std::shared_ptr<Input> opened) {
  std::error_code error;
  const std::string first = FirstFile(path);
  absl::StatusOr<std::shared_ptr<Input>> input = std::move(opened);
  if (*input == nullptr) input = OpenFirstFile(path);
  RETURN_IF_ERROR(input.status());
  absl::StatusOr<perf_data::Header> header = perf_data::ReadHeader(**input);
  if (!header.ok()) return About(first, header.status());

  std::unique_ptr<RecordingSource> source(new RecordingSource(path, *std::move(header)));
  source->header_.metadata->spe_table = spe_table;
  source->AddPart(*std::move(input), source->header_.records_begin, source->header_.records_end);
  // An unfinished directory lacks the feature that says it is one.
  const bool has_parts = source->metadata().is_directory || (first != path && !source->header_.records_end);
  for (int i = 0; has_parts; ++i) {
    const std::string part = absl::StrCat(first, ".", i);
    if (!fs::exists(part, error)) break;
    input = OpenInput(part);
    if (!input.ok()) return About(part, input.status());
    source->AddPart(*std::move(input), 0, std::nullopt);
  }
  if (source->metadata().is_directory && source->parts_.size() == 1) {
    return About(first, absl::NotFoundError("its samples are in data.0 and so on; name the directory that has them"));
  }
  return source;
}

bool RecordingSource::IsRepeatable(const std::string& path) {
  std::error_code error;
  return path != "-" && !std::filesystem::is_other(path, error);
}

void RecordingSource::AddPart(std::shared_ptr<Input> input, uint64_t begin, std::optional<uint64_t> end) {
  Rewind(parts_.emplace_back(Part{std::move(input), begin, end, nullptr}));
}

void RecordingSource::Rewind(Part& part) const {
  part.records = std::make_unique<RecordStream>(*part.input, metadata().events.order(), part.begin, part.end);
  part.finished = false;
}

absl::StatusOr<Round> RecordingSource::NextRound() {
  dispatched_.clear();
  Round round;
  round.topology = &metadata().topology;
  if (parts_.size() > 1 && !side_band_read_) {
    if (absl::Status status = ReadAllSideBand(round); !status.ok()) return About(path_, status);
  }

  const auto behind = [](const Part& part) { return std::pair(part.finished, part.newest_ns); };
  absl::StatusOr<Pass> pass =
      ReadPass(*std::ranges::min_element(parts_, {}, behind), side_band_read_ ? Take::kSamples : Take::kAll, round);
  if (!pass.ok()) return About(path_, pass.status());
  round.last = std::ranges::all_of(parts_, &Part::finished);
  const bool all_in_hand = round.last || side_band_read_;
  side_band_.Release(all_in_hand ? kUnknown : (waiting_.empty() ? 0 : waiting_.back().newest_ns), round);
  waiting_.push_back(*std::move(pass));
  for (; waiting_.size() > (all_in_hand ? 0 : kPassesAhead); waiting_.pop_front()) {
    Dispatch(std::move(waiting_.front()), round);
  }

  round.ledger_ns = newest_ns_;
  const uint64_t settled_ns = SettledTime();
  round.settled = round.clock.Wall(settled_ns);
  round.forget_before_ns = settled_ns - std::min(settled_ns, kMaxLatenessNs);
  return round;
}

// The files of a directory have no passes in common, so any of them may explain a sample of any other.
absl::Status RecordingSource::ReadAllSideBand(Round& round) {
  for (Part& part : parts_) {
    while (!part.finished) {
      RETURN_IF_ERROR(ReadPass(part, Take::kSideBand, round).status());
    }
    Rewind(part);
  }
  side_band_read_ = true;
  return absl::OkStatus();
}

absl::StatusOr<RecordingSource::Pass> RecordingSource::ReadPass(Part& part, Take take, Round& round) {
  Pass pass;
  const uint64_t start = part.records->offset();
  while (pass.held_bytes < kMaxHeldBytes && (take == Take::kAll || part.records->offset() - start < kMaxHeldBytes)) {
    const absl::StatusOr<perf_data::Item> item = part.records->Next();
    if (!item.ok() && !absl::IsDataLoss(item.status())) return item.status();
    if (!item.ok() && take != Take::kSamples) {
      round.ledger.set_malformed(round.ledger.malformed() + 1);
      header_.warnings.push_back(absl::StrCat("the recording is read only up to byte ", part.records->offset(), ": ",
                                              item.status().message()));
    }
    if (!item.ok() || std::holds_alternative<perf_data::EndOfRecords>(*item)) {
      part.finished = true;
      break;
    }
    if (const auto* record = std::get_if<perf::Record>(&*item)) {
      if (record->type == perf::RecordType::kFinishedRound && record->body.empty()) break;
      if (take != Take::kSamples) Route(*record, round);
    } else if (take != Take::kSideBand) {
      const auto* run = std::get_if<perf_data::SampleRun>(&*item);
      run != nullptr ? Hold(*run, part, pass) : Hold(std::get<perf_data::TracePiece>(*item), part, pass);
    }
  }
  pass.newest_ns = newest_ns_;
  return pass;
}

void RecordingSource::Hold(const perf_data::SampleRun& run, Part& part, Pass& pass) {
  const uint64_t time_ns = metadata().events.TimeOfSample(run.last_body);
  if (time_ns != kUnknown) {
    part.newest_ns = std::max(part.newest_ns, time_ns);
    newest_ns_ = std::max(newest_ns_, time_ns);
  }

  Pass::Held* last = pass.held.empty() || time_ns == kUnknown ? nullptr : &pass.held.back();
  if (last == nullptr || last->block != run.block || !CanJoin(last->chunk, run)) {
    if (run.block != nullptr && (pass.held.empty() || pass.held.back().block != run.block))
      pass.held_bytes += run.block->size();
    last = &pass.held.emplace_back(Pass::Held{.chunk = {.stream = next_stream_++ % kSampleStreams,
                                                        .format = &metadata().events,
                                                        .memory = run.block != nullptr ? run.bytes.data() : nullptr,
                                                        .file = run.file_offset ? part.input.get() : nullptr,
                                                        .file_offset = run.file_offset.value_or(0),
                                                        .time_ns = newest_ns_},
                                              .copy = {},
                                              .block = run.block});
  }
  last->chunk.size = JoinedSize(last->chunk, run);
  if (!run.file_offset && run.block == nullptr) {
    last->copy.insert(last->copy.end(), run.bytes.begin(), run.bytes.end());
    pass.held_bytes += run.bytes.size();
  }
}

void RecordingSource::Hold(const perf_data::TracePiece& piece, Part& part, Pass& pass) {
  if (!metadata().spe) return;
  const uint64_t key = RingKey(piece.cpu, piece.tid);
  TraceRing& ring = trace_rings_[key];
  // Where this piece starts shows how much of the last one was padding.
  if (ring.read_position - piece.position < 8) ring.marks.Mark(piece.position, /*time_ns=*/0, /*cut_off=*/false);
  ring.read_position = piece.position + piece.size;

  spe::Format format = metadata().SpeFormat(piece.cpu);
  if (untimed_) format.clock.reset();
  const Chunk chunk{.stream = piece.ring,
                    .format = format,
                    .file = piece.file_offset ? part.input.get() : nullptr,
                    .file_offset = piece.file_offset.value_or(0),
                    .size = piece.size,
                    .position = piece.position,
                    .cpu = piece.cpu,
                    .tid = piece.tid,
                    .time_ns = newest_ns_};
  pass.held.push_back({chunk, {piece.bytes.begin(), piece.bytes.end()}, key});
  pass.held_bytes += piece.bytes.size();
}

void RecordingSource::Route(const perf::Record& record, Round& round) {
  std::optional<perf::SideBand> parsed = perf_data::LooksDamaged(record, metadata().events.order())
                                             ? std::nullopt
                                             : perf::ParseSideBand(record, metadata().events);
  if (!parsed || !header_.metadata->AddRecord(record)) round.ledger.set_malformed(round.ledger.malformed() + 1);
  if (!parsed || std::holds_alternative<std::monostate>(parsed->what)) return;
  if (const auto* loss = std::get_if<perf::Loss>(&parsed->what)) {
    // On POWER, perf's closing totals include samples of no valid type, which were never lost.
    const bool is_power = metadata().events.processor().vendor == perf::Vendor::kPower;
    if (!is_power || loss->cause != perf::Loss::Cause::kTotal) losses_.Add(*loss, round.ledger);
    return round.ledger.set_lost(round.ledger.lost() + losses_.Take());
  }

  untimed_ = parsed->time_ns == kUnknown;
  if (untimed_) parsed->time_ns = newest_ns_ + 1;
  newest_ns_ = std::max(newest_ns_, parsed->time_ns);
  if (const auto* aux = std::get_if<perf::Aux>(&parsed->what)) {
    if (!metadata().spe) return;
    CountAuxFlags(aux->flags, round.ledger);
    trace_rings_[RingKey(aux->cpu, aux->tid)].marks.Mark(aux->end_offset, parsed->time_ns,
                                                         (aux->flags & perf::aux::kPartial) != 0);
    return;
  }
  if (!keeps_side_band_) return;
  if (auto* mmap = std::get_if<perf::Mmap>(&parsed->what); mmap != nullptr && mmap->file.build_id.empty()) {
    // The kernel's path ends in the name of a symbol, but not in that list.
    const bool is_kernel = mmap->kernel && mmap->path.starts_with('[');
    const auto listed =
        metadata().build_ids.find(is_kernel ? mmap->path.substr(0, mmap->path.find(']') + 1) : mmap->path);
    if (listed != metadata().build_ids.end() && !listed->second.empty()) mmap->file = {.build_id = listed->second};
  }
  if (auto* cgroup = std::get_if<perf::Cgroup>(&parsed->what)) {
    const uint64_t id = cgroup->id;
    *cgroup = OwnerOfPath(cgroup->path).Names();
    cgroup->id = id;
  }
  side_band_.Add(*std::move(parsed));
}

uint64_t RecordingSource::RingKey(uint64_t cpu, uint64_t tid) const {
  return cpu == kUnknown || metadata().rings_follow_threads ? kMaxCpus + (tid & LowBits(32)) : cpu;
}

void RecordingSource::Dispatch(Pass pass, Round& round) {
  for (Pass::Held& held : pass.held) {
    if (held.chunk.file == nullptr && held.block == nullptr) held.chunk.memory = held.copy.data();
    if (std::holds_alternative<spe::Format>(held.chunk.format)) {
      trace_rings_[held.ring_key].marks.Split(held.chunk, /*may_be_padded=*/true, round.chunks);
    } else {
      round.chunks.push_back(held.chunk);
    }
  }
  settled_ns_ = std::exchange(dispatched_ns_, pass.newest_ns);
  dispatched_.push_back(std::move(pass));
}

// A quiet CPU's trace may not be written until the recording ends, and holds everything back until then.
uint64_t RecordingSource::SettledTime() const {
  if (side_band_read_ || untimed_) return 0;
  if (!metadata().spe) return settled_ns_;
  const size_t expected_rings = metadata().cpus.empty() ? metadata().spe->cores.size() : metadata().cpus.size();
  const size_t rings = trace_rings_.size();
  if (metadata().rings_follow_threads || rings < std::max<size_t>(expected_rings, 1) || rings > kMaxCpus) return 0;
  uint64_t settled_ns = dispatched_ns_;
  for (const auto& [key, ring] : trace_rings_) settled_ns = std::min(settled_ns, ring.marks.settled_ns());
  return settled_ns;
}

v1::Source RecordingSource::Describe() const {
  v1::Source source = DescribeRecording(metadata());
  source.set_recording(DisplayName(path_));
  for (const std::string& warning : header_.warnings) source.add_warnings(warning);
  return source;
}

uint64_t RecordingSource::bytes_read() const {
  uint64_t bytes = 0;
  for (const Part& part : parts_) bytes += part.records->offset();
  return bytes;
}

std::optional<uint64_t> RecordingSource::total_bytes() const {
  uint64_t bytes = 0;
  for (const Part& part : parts_) {
    const std::optional<uint64_t> size = part.input->size();
    if (!size) return std::nullopt;
    bytes += *size;
  }
  return bytes;
}

}  // namespace memd
