#include "decoders/perf/sample_decoder.h"

#include <algorithm>

#include "decoders/perf/data_src.h"
#include "decoders/perf/power.h"

namespace memd::perf {
namespace {

// By a record's CPU mode.
constexpr Mode kModes[] = {Mode::kUser,  Mode::kKernel, Mode::kUser, Mode::kKernel,
                           Mode::kGuest, Mode::kGuest,  Mode::kUser, Mode::kUser};

// A PMU that cannot supply a field writes 0.
uint64_t UnlessZero(uint64_t value) { return value == 0 ? kUnknown : value; }

uint64_t LatencyOf(const Attr& attr, uint64_t weight) {
  if (weight == kUnknown) return kUnknown;
  return UnlessZero(attr.Samples(sample::kWeightStruct) ? weight & LowBits(32) : weight);
}

}  // namespace

uint64_t SampleDecoder::Decode(const EventSet& events, Bytes& records, SampleBatch& batch) {
  const std::endian order = events.order();
  Bytes rest = records;
  uint64_t malformed = 0;
  size_t count = 0;
  while (count < SampleBatch::kCapacity && !rest.empty()) {
    const std::optional<Record> record = TakeRecord(rest, order);
    if (!record) {  // Nothing shows where the next one starts.
      ++malformed;
      rest = {};
      break;
    }
    if (record->type != RecordType::kSample) continue;
    const Event* event = events.OfSample(record->body);
    SampleFields fields;
    if (event == nullptr || !event->layout.Read(record->body, order, fields)) {
      ++malformed;
      continue;
    }

    const Attr& attr = event->attr;
    const uint64_t fixed_period = attr.Has(flag::kFrequency) ? 1 : attr.period;
    const size_t i = count++;
    batch[Column::kAccess][i] =
        Classify(events, *event, fields) | Access::kMode.Put(kModes[misc::kCpuMode.Get(record->misc)]);
    batch[Column::kTime][i] = fields.time_ns;
    batch[Column::kPeriod][i] = fields.period == kUnknown ? fixed_period : fields.period;
    batch[Column::kLatency][i] = LatencyOf(attr, fields.weight);
    batch[Column::kCpu][i] = fields.cpu;
    batch[Column::kPid][i] = fields.pid;
    batch[Column::kTid][i] = fields.tid;
    batch[Column::kIp][i] = fields.ip;
    batch[Column::kAddress][i] = UnlessZero(fields.address);
    batch[Column::kPhysical][i] = UnlessZero(fields.physical);
    batch[Column::kPageSize][i] = UnlessZero(fields.page_bytes);
    batch[Column::kRawSource][i] = fields.data_src;
  }
  for (const Column column : {Column::kIssueLatency, Column::kTranslationLatency, Column::kTarget}) {
    if (batch.Wants(column)) std::fill_n(batch[column], count, kUnknown);
  }
  batch.set_size(count);
  records = rest;
  return malformed;
}

uint64_t SampleDecoder::Classify(const EventSet& events, const Event& event, const SampleFields& fields) {
  const Processor& processor = events.processor();
  constexpr BitField kDefined{0, 51};
  const uint64_t data_src = fields.data_src == kUnknown ? 0 : kDefined.Get(fields.data_src);
  uint64_t access = 0;
  if (processor.vendor == Vendor::kPower && !fields.registers.empty() && !event.op) {
    const auto value = [&](int index) { return event.layout.Register(fields, index, events.order()); };
    const uint64_t sier = value(power::kSierRegister);
    const Access decoded = DecodeDataSource(data_src, processor);
    access = (sier == kUnknown ? decoded : power::Refine(decoded, sier, value(power::kMmcraRegister), processor.family))
                 .Pack();
  } else {
    access = accesses_.Get(data_src, [&] { return DecodeDataSource(data_src, processor).Pack(); });
  }
  return event.op ? (access & ~Access::kOp.mask()) | Access::kOp.Put(*event.op) : access;
}

}  // namespace memd::perf
