// SPE bytes in, batches of samples out.

#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/byte_reader.h"
#include "base/memo.h"
#include "decoders/sample_batch.h"
#include "decoders/spe/classify.h"
#include "decoders/spe/layout.h"
#include "decoders/spe/parser.h"
#include "decoders/spe/time_conversion.h"

namespace memd::spe {

// What a stream's records do not say themselves.
struct Format {
  Core core;
  // Absent if the timestamps cannot be related to the side band's clock.
  std::optional<TimeConversion> clock;
  uint64_t period = 1;
  // Context packets hold thread ids of the initial pid namespace, which mean nothing to a reader in another.
  bool trusts_context = true;
};

// Holds scratch space and what it has learned, but no stream's state: one serves all the streams of a thread.
class Decoder {
 public:
  enum class Path : uint8_t { kTuned, kGeneralOnly };

  explicit Decoder(Path path = Path::kTuned) : path_(path) {}

  // Replaces the contents of `batch` with records from the front of `bytes`, until one is full or the other empty.
  // `stream` carries a cut-off record to the next call, and counts the damaged ones.
  void Decode(const Format& format, Parser& stream, Bytes& bytes, SampleBatch& batch);

  // How many records took the general parser.
  uint64_t parsed_records() const { return parsed_records_; }

 private:
  struct Found {
    const uint8_t* bytes;
    const Layout* layout;

    uint64_t operator[](Field field) const { return layout->Get(bytes, field); }
  };

  // These append to `found_`.
  template <bool kCommonSize>
  void Recognize(Bytes& bytes);
  void RecognizeTail(Bytes& bytes);
  void Parse(Parser& stream, Bytes& bytes);

  // Gives `take` the index of each record and its value of `field`.
  template <typename Take>
  void ForEachValue(Field field, Take take) const;
  void Fill(const Format& format, SampleBatch& batch);

  const Path path_;
  const Layout parsed_layout_ = Layout::OfParsedRecord();
  LayoutSet layouts_;
  Memo accesses_;
  std::array<Found, SampleBatch::kCapacity> found_{};
  std::array<uint64_t, SampleBatch::kCapacity> fields_{};  // Layout::fields() of each.
  std::array<Record, SampleBatch::kCapacity> parsed_;
  bool has_parsed_ = false;  // Whether `found_` has any of those.
  // Layouts read past a record's end. So the input's last bytes are copied here, to end in the middle.
  std::array<uint8_t, 2 * Layout::kReach> tail_{};
  size_t count_ = 0;
  uint64_t parsed_records_ = 0;
};

}  // namespace memd::spe
