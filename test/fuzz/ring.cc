// A ring of records, of any event and processor. Where the ring wraps must make no difference.

#include "decoders/perf/ring.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "decoders/perf/sample_decoder.h"
#include "decoders/perf/side_band.h"
#include "test/fixtures/recording.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

using perf::Vendor;

constexpr perf::Processor kProcessors[] = {{Vendor::kIntel, 6, 0x8F},
                                           {Vendor::kAmd, 0x19, 1},
                                           {Vendor::kAmd, 0x1A},
                                           {Vendor::kPower, 8},
                                           {Vendor::kPower, 10}};
constexpr uint32_t kPmu = 11;

struct Decoded {
  bool operator==(const Decoded&) const = default;

  std::vector<uint64_t> values;
  uint64_t malformed = 0;
  bool is_framed = true;  // As all that the kernel writes is.
};

Decoded DecodeRing(const perf::EventSet& events, Bytes records, uint64_t position) {
  std::vector<uint8_t> memory(std::bit_ceil(records.size() + 8));
  for (size_t i = 0; i < records.size(); ++i) memory[(position + i) % memory.size()] = records[i];
  uint64_t head = position + records.size();
  perf::Ring ring(head, position, memory);

  const auto decoder = std::make_unique<perf::SampleDecoder>();
  const auto batch = std::make_unique<SampleBatch>();
  Decoded decoded;
  for (Bytes run : ring.TakeRecords()) {
    Bytes rest = run;
    while (const std::optional<perf::Record> record = perf::TakeRecord(rest, std::endian::native)) {
      decoded.is_framed &= record->size() % 8 == 0;
      decoded.malformed += perf::ParseSideBand(*record, events) ? 0 : 1;
    }
    decoded.is_framed &= rest.empty();
    while (!run.empty()) {
      decoded.malformed += decoder->Decode(events, run, *batch);
      for (size_t i = 0; i < batch->size(); ++i) {
        for (const Column column :
             {Column::kAccess, Column::kTime, Column::kLatency, Column::kHazard, Column::kAddress})
          decoded.values.push_back((*batch)[column][i]);
      }
    }
  }
  return decoded;
}

}  // namespace

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  constexpr uint64_t kFields = fixtures::Recording::kMemoryFields | perf::sample::kRaw | perf::sample::kRegsIntr;
  for (const uint64_t fields : {kFields, LowBits(14) | kFields}) {
    const perf::Attr attr{.type = kPmu,
                          .period = 1,
                          .sample_type = fields,
                          .flags = perf::flag::kSampleIdAll,
                          .regs_intr = Bit(43) | Bit(44)};
    const fixtures::RecordWriter event(attr);
    std::string bytes(reinterpret_cast<const char*>(&attr), sizeof(attr));
    bytes += event.Write({.data_src = fixtures::kL2Hit,
                          .raw = fixtures::IbsRegisters(0x820, 9, 0x60081),
                          .registers = {Bit(22) | Bit(15), 1}});
    for (const decltype(perf::SideBand::what)& what : std::initializer_list<decltype(perf::SideBand::what)>{
             perf::Comm{{1, 1}, "name"}, perf::Mmap{{1, 1}, 0x1000, 0x1000, 0, "/lib/a.so"}, perf::Fork{{2, 2}, {1, 1}},
             perf::Switch{}, perf::Aux{}, perf::Loss{}}) {
      bytes += event.Write(1, 0, what);
    }
    for (size_t processor = 0; processor < std::size(kProcessors); ++processor)
      seeds.push_back(Chosen(processor, Chosen(20, bytes)));
  }
  return seeds;
}

void Fuzz(absl::string_view input) {
  perf::EventSet events;
  events.SetProcessor(kProcessors[Choose(input, std::size(kProcessors))]);
  const uint64_t position = -8 * Choose(input, 256);
  if (events.processor().vendor == Vendor::kAmd) events.SetIbsPmu(kPmu);
  events.Add(perf::ParseAttr(BytesOf(input), std::endian::native), {});
  const Bytes records = BytesOf(absl::ClippedSubstr(input, sizeof(perf::Attr)));
  const Decoded straight = DecodeRing(events, records, 0);
  const Decoded wrapped = DecodeRing(events, records, position);
  Require(wrapped == straight || !straight.is_framed, "a ring decodes alike wherever it wraps");
}

}  // namespace memd::fuzz
