// A perf.data recording as a source: a file, a pipe or a directory.

#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "daemon/sources/loss_count.h"
#include "daemon/sources/side_band_queue.h"
#include "daemon/sources/source.h"
#include "daemon/sources/trace_marks.h"
#include "decoders/perf_data/header.h"
#include "decoders/perf_data/record_stream.h"

namespace memd {

class RecordingSource final : public Source {
 public:
  // `spe_table` is for cores whose own is not known. `opened` is from OpenFirstFile(), if that has been called. Errors
  // start with the path.
  static absl::StatusOr<std::unique_ptr<RecordingSource>> Open(const std::string& path,
                                                               std::optional<spe::SourceTable> spe_table = std::nullopt,
                                                               std::shared_ptr<Input> opened = nullptr);
  // The file itself, or a directory's header.
  static absl::StatusOr<std::unique_ptr<Input>> OpenFirstFile(const std::string& path, bool needs_seeking = false);
  static std::string DisplayName(const std::string& path);
  // Whether opening the path again would give the same recording. True of one that cannot be opened at all.
  static bool IsRepeatable(const std::string& path);

  // For a reader that asks about no task and no mapping. Rounds then have no side band, which can outweigh all else.
  void LeaveOutSideBand() { keeps_side_band_ = false; }

  absl::StatusOr<Round> NextRound() override;
  v1::Source Describe() const override;

  bool has_times() const { return !untimed_; }
  const perf_data::Metadata& metadata() const { return *header_.metadata; }
  // The bytes read so far, and all there are if that is known.
  uint64_t bytes_read() const;
  std::optional<uint64_t> total_bytes() const;

 private:
  // One file. A directory has several.
  struct Part {
    std::shared_ptr<Input> input;
    uint64_t begin = 0;
    std::optional<uint64_t> end;
    std::unique_ptr<perf_data::RecordStream> records;
    uint64_t newest_ns = 0;
    bool finished = false;
  };
  // The samples that perf wrote in one pass over the rings.
  struct Pass {
    struct Held {
      Chunk chunk;
      // Bytes that cannot be read again are copied, unless they lie in a block of decompressed records.
      std::vector<uint8_t> copy;
      uint64_t ring_key = 0;  // For a trace.
      std::shared_ptr<const perf_data::Inflater::Block> block = nullptr;
    };
    std::vector<Held> held;
    size_t held_bytes = 0;
    uint64_t newest_ns = 0;  // In this pass or any before.
  };
  struct TraceRing {
    TraceMarks marks;
    uint64_t read_position = 0;
  };
  enum class Take : uint8_t { kAll, kSideBand, kSamples };

  RecordingSource(std::string path, perf_data::Header header) : path_(std::move(path)), header_(std::move(header)) {}

  void AddPart(std::shared_ptr<Input> input, uint64_t begin, std::optional<uint64_t> end);
  void Rewind(Part& part) const;
  absl::Status ReadAllSideBand(Round& round);
  absl::StatusOr<Pass> ReadPass(Part& part, Take take, Round& round);

  void Hold(const perf_data::SampleRun& run, Part& part, Pass& pass);
  void Hold(const perf_data::TracePiece& piece, Part& part, Pass& pass);
  void Route(const perf::Record& record, Round& round);
  uint64_t RingKey(uint64_t cpu, uint64_t tid) const;

  void Dispatch(Pass pass, Round& round);
  uint64_t SettledTime() const;

  const std::string path_;
  perf_data::Header header_;
  std::vector<Part> parts_;
  bool side_band_read_ = false;  // All of it, ahead of the samples.

  bool keeps_side_band_ = true;
  SideBandQueue side_band_;
  absl::btree_map<uint64_t, TraceRing> trace_rings_;
  uint64_t newest_ns_ = 0;
  bool untimed_ = false;  // Records have no times, so their order in the file stands in.
  LossCount losses_;

  std::deque<Pass> waiting_;
  std::vector<Pass> dispatched_;  // The current round points into these.
  uint64_t dispatched_ns_ = 0;    // The newest time of the last pass to be dispatched, and of the one before.
  uint64_t settled_ns_ = 0;
  uint32_t next_stream_ = 0;
};

}  // namespace memd
