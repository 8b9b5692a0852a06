#include "decoders/perf/sample_decoder.h"

#include <algorithm>

#include "base/hot.h"
#include "decoders/perf/data_src.h"
#include "decoders/perf/ibs.h"
#include "decoders/perf/power.h"

namespace memd::perf {
namespace {

using enum Column;

// By a record's CPU mode.
constexpr Mode kModes[] = {Mode::kUser,  Mode::kKernel, Mode::kUser, Mode::kKernel,
                           Mode::kGuest, Mode::kGuest,  Mode::kUser, Mode::kUser};

constexpr BitField kDefinedDataSource{0, 51};
// The parts of WEIGHT_STRUCT.
constexpr BitField kFirstWeight{0, 32}, kSecondWeight{32, 16}, kThirdWeight{48, 16};

// A PMU that cannot supply a field writes 0.
uint64_t UnlessZero(uint64_t value) { return value == 0 ? kUnknown : value; }

uint64_t Replace(uint64_t word, BitField field, auto value) { return (word & ~field.mask()) | field.Put(value); }

void CopyTask(const SampleFields& fields, size_t i, SampleBatch& batch) {
  batch[kCpu][i] = fields.cpu;
  batch[kPid][i] = fields.pid;
  batch[kTid][i] = fields.tid;
  batch[kIp][i] = fields.ip;
  batch[kCgroupId][i] = fields.cgroup;
}

void CopyData(const SampleFields& fields, size_t i, SampleBatch& batch) {
  batch[kAddress][i] = UnlessZero(fields.address);
  batch[kPhysical][i] = UnlessZero(fields.physical);
  batch[kPageSize][i] = UnlessZero(fields.page_bytes);
  batch[kRawSource][i] = fields.data_src;
}

uint64_t PeriodOf(const Attr& attr, const SampleFields& fields) {
  if (fields.period != kUnknown) return fields.period;
  return attr.Has(flag::kFrequency) ? 1 : attr.period;
}

uint64_t LatencyOf(const Attr& attr, const SampleFields& fields) {
  return UnlessZero(attr.Samples(sample::kWeightStruct) ? kFirstWeight.Get(fields.weight) : fields.weight);
}

// Those that only some PMUs fill.
void ClearRareColumns(SampleBatch& batch) {
  for (const Column column : {kIssueLatency, kTranslationLatency, kRetireLatency, kTarget, kHazard}) {
    if (batch.Wants(column)) std::fill_n(batch[column], SampleBatch::kCapacity, column == kHazard ? 0 : kUnknown);
  }
}

// Only some drivers write the second and third weight, and each means something else by them.
void AddStageCycles(const Processor& processor, uint64_t weight, size_t i, SampleBatch& batch) {
  const uint64_t second = kSecondWeight.Get(weight);
  if (processor.vendor == Vendor::kPower && processor.family >= 10) {
    batch[kIssueLatency][i] = kThirdWeight.Get(weight);
    batch[kRetireLatency][i] = second;
  } else if (processor.HasSplitLatency() && second != 0) {  // The whole instruction, of which the access is a part.
    batch[kIssueLatency][i] = second - std::min(second, kFirstWeight.Get(weight));
    if (processor.HasRetireLatency()) batch[kRetireLatency][i] = UnlessZero(kThirdWeight.Get(weight));
  }
}

void AddIbsDetails(const EventSet& events, Bytes raw, size_t i, SampleBatch& batch) {
  const std::optional<ibs::Details> details = ibs::Decode(raw, events.order(), events.processor());
  if (!details) return;
  batch[kAccess][i] = Replace(Replace(batch[kAccess][i], Access::kOp, details->op), Access::kEvents, details->events);
  batch[kIssueLatency][i] = details->issue_cycles;
  batch[kTranslationLatency][i] = details->translation_cycles;
  batch[kRetireLatency][i] = details->retire_cycles;
  batch[kTarget][i] = details->target;
  if (batch[kPageSize][i] == kUnknown) batch[kPageSize][i] = details->page_bytes;
}

void AddPowerDetails(const EventSet& events, const Event& event, const SampleFields& fields, uint64_t data_src,
                     Memo& accesses, size_t i, SampleBatch& batch) {
  // A software event's registers hold something else in SIER's place.
  if (events.processor().vendor != Vendor::kPower || event.attr.type == kSoftwarePmu) return;
  const power::Registers registers{event.layout.Register(fields, power::kSierRegister, events.order()),
                                   event.layout.Register(fields, power::kMmcraRegister, events.order()),
                                   events.processor().family};
  if (!registers.valid()) return;
  const uint64_t key = data_src | power::RefiningBits(registers) << kDefinedDataSource.bits;
  batch[kAccess][i] = accesses.Get(
      key, [&] { return power::Refine(DecodeDataSource(data_src, events.processor()), registers).Pack(); });
  if (batch.Wants(kHazard)) batch[kHazard][i] = power::DecodeHazard(registers).Pack();
}

}  // namespace

bool HasStacks(const EventSet& events) {
  return std::ranges::any_of(events.events(), [](const Event& event) { return event.layout.has_stacks(); });
}

MEMD_HOT uint64_t SampleDecoder::Decode(const EventSet& events, Bytes& records, SampleBatch& batch) {
  const std::endian order = events.order();
  const Processor& processor = events.processor();
  const bool wants_stages = batch.WantsAny({kIssueLatency, kRetireLatency});
  const bool wants_task = batch.WantsAny({kCpu, kPid, kTid, kIp, kCgroupId});
  const bool wants_data = batch.WantsAny({kAddress, kPhysical, kPageSize, kRawSource});
  const bool wants_stacks = batch.Wants(kStack) && HasStacks(events);
  batch.set_has_stacks(wants_stacks);
  ClearRareColumns(batch);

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
    const bool is_ibs = !fields.raw.empty() && events.IsIbs(*event);
    if (is_ibs) ibs::FillMissingFields(attr, order, processor, fields);
    const uint64_t data_src = fields.data_src == kUnknown ? 0 : kDefinedDataSource.Get(fields.data_src);
    const size_t i = count++;
    batch[kAccess][i] = accesses_.Get(data_src, [&] { return DecodeDataSource(data_src, processor).Pack(); });
    batch[kTime][i] = fields.time_ns;
    batch[kPeriod][i] = PeriodOf(attr, fields);
    batch[kLatency][i] = LatencyOf(attr, fields);
    if (wants_task) CopyTask(fields, i, batch);
    if (wants_data) CopyData(fields, i, batch);
    if (wants_stacks) batch.stack(i) = event->layout.StackOf(record->body, order);
    if (wants_stages && attr.Samples(sample::kWeightStruct)) AddStageCycles(processor, fields.weight, i, batch);
    if (is_ibs) AddIbsDetails(events, fields.raw, i, batch);
    if (!fields.registers.empty()) AddPowerDetails(events, *event, fields, data_src, power_accesses_, i, batch);
    if (event->op) batch[kAccess][i] = Replace(batch[kAccess][i], Access::kOp, *event->op);
    batch[kAccess][i] |= Access::kMode.Put(kModes[misc::kCpuMode.Get(record->misc)]);
  }
  batch.set_size(count);
  records = rest;
  return malformed;
}

}  // namespace memd::perf
