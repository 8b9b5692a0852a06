#include "profile/analysis/shared_line.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace memd {
namespace {

// A line that is read from other cores this often, and never written, is merely popular.
constexpr uint64_t kReadOnlyLoads = 20;
// A line that another chip served once is most likely plain memory.
constexpr uint64_t kLeastOtherChipLoads = 2;
// On a timer, threads must have been caught on the line at the same time this often. Threads that follow each other at
// one address, as on a stack that is used again, are not.
constexpr uint64_t kLeastConcurrentSamples = 3;
// A write can stall its readers for a few hundred nanoseconds at most. So with less than one write for each 20 µs that
// threads spent on the line, they were there for another reason.
constexpr uint64_t kMostWaitPerWriteNs = 20'000;
// A timer sample on a store stands for milliseconds of them, but one alone may be a page fault.
constexpr uint64_t kLeastStoreSamples = 2;

// Several values that go together. None has a line feed.
std::string Joined(const TypedRow& row, absl::string_view a, absl::string_view b, absl::string_view c) {
  return absl::StrCat(row[a], "\n", row[b], "\n", row[c]);
}

void Split(const std::string& joined, std::string* a, std::string* b, std::string* c) {
  std::vector<std::string> parts = absl::StrSplit(joined, '\n');
  parts.resize(3, std::string(kUnknownText));
  std::tie(*a, *b, *c) = std::tie(parts[0], parts[1], parts[2]);
}

// "NAME+0x48" less 8 is "NAME+0x40".
std::string MovedBack(const std::string& place, uint32_t bytes) {
  const size_t plus = place.rfind('+');
  uint64_t offset = 0;
  if (plus == std::string::npos || !absl::SimpleHexAtoi(place.substr(plus + 1), &offset) || offset < bytes)
    return place;
  return absl::StrCat(place.substr(0, plus), "+0x", absl::Hex(offset - bytes));
}

}  // namespace

void SharedLine::Add(const TypedRow& row, uint32_t offset) {
  const Measures& measures = row.measures();
  const Access& access = row.access();
  const bool is_watched = access.op == Op::kWatch;
  const bool is_contended = is_cpu_time_ ? !is_watched : access.IsContended();
  const std::optional<uint64_t> tid = row.Number("tid");
  Offset& at = offsets_[offset];
  Use unused;
  for (Use* use : {&at.total, tid ? &at.by_thread[*tid] : &unused}) {
    if (access.op == Op::kLoad) use->loads += measures;
    if (access.Writes()) (is_watched ? use->watched : use->stores) += measures;
    if (is_contended) use->contended += measures;
  }
  uint32_t& bytes = access.Writes() ? at.written_bytes : at.read_bytes;
  bytes = std::max<uint32_t>(bytes, row.Number("access_size").value_or(1));
  at.data.Add(Joined(row, "symbol_daddr", "line_place", "binary_daddr"), measures.samples);
  // A writer that never waits has no cost, and is named only if nobody waits here.
  if (IsKnown(row["code"]))
    at.code.Add(Joined(row, "symbol", "code", "binary"), is_watched ? measures.samples : measures.CostWithin(measures));
  if (access.Writes()) at.writer.Add(row["symbol"], measures.samples);

  samples_ += measures.samples;
  stores_ += access.Writes() ? measures.samples : 0;
  concurrent_samples_ += access.is_concurrent ? measures.kept_samples() : 0;
  saw_hitm_ |= access.snoop == Snoop::kHitm;
  if (is_contended) contended_ += measures;
  if (is_contended && tid) cost_by_thread_[*tid] += measures;
  if (access.op == Op::kLoad && !is_contended && access.snoop == Snoop::kPeer) other_chip_ += measures;
  if (const std::optional<uint64_t> pid = row.Number("pid")) pids_.insert(*pid);
  workload_.Add(row["workload"], is_watched ? 0 : measures.samples);
  if (const std::optional<uint64_t> address = row.Number("daddr"))
    address_.Add(absl::StrCat("0x", absl::Hex(*address - offset)), measures.samples);
}

uint64_t SharedLine::WritesThatMatter(const Use& use) const {
  if (!is_cpu_time_) return use.stores.kept_samples();
  const bool is_frequent = use.stores.kept_samples() >= kLeastStoreSamples ||
                           use.watched.accesses >= contended_.accesses / kMostWaitPerWriteNs;
  return is_frequent ? use.stores.kept_samples() + use.watched.kept_samples() : 0;
}

// Accesses that begin at different offsets still share bytes if a wide one reaches over the other.
uint32_t SharedLine::FirstOverlapping(uint32_t offset) const {
  const Offset& own = offsets_.at(offset);
  for (const auto& [start, at] : offsets_) {
    const bool covers_it = start <= offset && offset < start + at.written_bytes;
    const bool is_read_by_it = start > offset && start < offset + own.read_bytes && at.written_bytes > 0;
    if (covers_it || is_read_by_it) return start;
  }
  return offset;
}

LineUses SharedLine::Evidence() const {
  LineUses uses;
  for (const auto& [offset, at] : offsets_) {
    for (const auto& [tid, use] : at.by_thread) {
      const LineUse more{use.loads.kept_samples(), WritesThatMatter(use), use.contended.kept_samples()};
      if (more.loads + more.stores + more.contended_loads == 0) continue;
      LineUse& sum = uses[FirstOverlapping(offset)][tid];
      sum = {sum.loads + more.loads, sum.stores + more.stores, sum.contended_loads + more.contended_loads};
    }
  }
  return uses;
}

bool SharedLine::IsContended(bool samples_stores) const {
  if (is_cpu_time_) return concurrent_samples_ >= kLeastConcurrentSamples && WaitsForAnotherThread(Evidence());
  const bool is_read_only = samples_stores && stores_ == 0 && !saw_hitm_ && Cost().kept_samples() >= kReadOnlyLoads;
  return !is_read_only && (contended_.samples > 0 || other_chip_.kept_samples() >= kLeastOtherChipLoads);
}

bool SharedLine::HasNoKnownWriter() const { return is_cpu_time_ && stores_ == 0; }

void SharedLine::WriteOffset(uint32_t offset, const Offset& at, v1::SharingReport::Offset& out) const {
  const Use& total = at.total;
  out.set_offset(offset);
  out.set_loads(total.loads.samples);
  out.set_stores(total.stores.samples + total.watched.samples);
  out.set_contended_loads(total.contended.samples);
  if (is_cpu_time_) {
    out.set_cpu_ns(total.contended.accesses);
    out.set_writes(total.watched.accesses);
  }
  if (const std::optional<Estimate> mean = total.loads.MeanLatency()) {
    out.set_mean_latency(mean->value);
    out.set_mean_latency_error(mean->margin);
  }
  Split(at.data.Winner(), out.mutable_symbol_daddr(), out.mutable_line_place(), out.mutable_binary_daddr());
  Split(at.code.Winner(), out.mutable_symbol(), out.mutable_code(), out.mutable_binary());
  if (out.stores() > 0) out.set_writer_symbol(at.writer.Winner());
  out.set_threads(at.by_thread.size());
  for (const auto& [tid, use] : at.by_thread) {
    out.set_readers(out.readers() + (use.loads.samples > 0 ? 1 : 0));
    out.set_writers(out.writers() + (use.stores.samples + use.watched.samples > 0 ? 1 : 0));
  }
}

void SharedLine::Write(v1::SharingReport::Line& out) const {
  const SharingVerdict verdict =
      HasNoKnownWriter()
          ? SharingVerdict{"unclear", "No watchpoint was free to find its writers; if nobody writes it, all is well."}
          : JudgeLine(Evidence(), other_chip_.samples > 0);
  out.set_verdict(verdict.verdict);
  out.set_advice(verdict.advice);
  if (const std::string start = address_.Winner(); IsKnown(start)) out.set_address(start);
  out.set_workload(workload_.Winner());
  out.set_samples(samples_);
  out.set_contended_loads(contended_.samples);
  out.set_other_chip_loads(other_chip_.samples);
  out.set_stores(stores_);
  out.set_processes(pids_.size());

  std::set<uint64_t> tids;
  Votes place;
  Votes variable;
  for (const auto& [offset, at] : offsets_) {
    v1::SharingReport::Offset& added = *out.add_offsets();
    WriteOffset(offset, at, added);
    place.Add(MovedBack(added.line_place(), offset), 1);
    variable.Add(added.symbol_daddr(), added.loads() + added.stores());
    for (const auto& [tid, use] : at.by_thread) tids.insert(tid);
  }
  out.set_threads(tids.size());
  out.set_place(place.Winner());
  out.set_variable(variable.Winner());
}

}  // namespace memd
