// All that an answer's rows tell of one cache line, and what a report says of it.

#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "profile/analysis/rows.h"
#include "profile/analysis/verdict.h"
#include "proto/analysis.pb.h"

namespace memd {

class SharedLine {
 public:
  // With `is_cpu_time`, every load and store is a wait that may be for another core, and watchpoints tell the writers.
  explicit SharedLine(bool is_cpu_time) : is_cpu_time_(is_cpu_time) {}

  void Add(const TypedRow& row, uint32_t offset);

  // `samples_stores` is whether the source has sampled a store anywhere.
  bool IsContended(bool samples_stores) const;
  // On a timer: threads spend time on it, and nothing is known of who writes it.
  bool HasNoKnownWriter() const;
  // What the contention costs.
  Measures Cost() const { return Measures(contended_) += other_chip_; }
  const std::map<uint64_t, Measures>& cost_by_thread() const { return cost_by_thread_; }

  // Leaves the shares and the host to the caller.
  void Write(v1::SharingReport::Line& out) const;

 private:
  // Of one thread at one offset, or of all.
  struct Use {
    Measures loads;
    Measures stores;
    Measures contended;
    Measures watched;  // Its `accesses` are writes.
  };
  struct Offset {
    Use total;
    std::map<uint64_t, Use> by_thread;  // Of the rows whose thread is known.
    uint32_t read_bytes = 0;
    uint32_t written_bytes = 0;
    Votes data;
    Votes code;
    Votes writer;
  };

  // The kept samples that a verdict rests on.
  LineUses Evidence() const;
  uint64_t WritesThatMatter(const Use& use) const;
  uint32_t FirstOverlapping(uint32_t offset) const;
  void WriteOffset(uint32_t offset, const Offset& at, v1::SharingReport::Offset& out) const;

  bool is_cpu_time_;
  std::map<uint32_t, Offset> offsets_;
  std::map<uint64_t, Measures> cost_by_thread_;
  std::set<uint64_t> pids_;
  Votes workload_;
  Votes address_;
  uint64_t samples_ = 0;
  uint64_t stores_ = 0;
  uint64_t concurrent_samples_ = 0;
  Measures contended_;
  Measures other_chip_;
  bool saw_hitm_ = false;
};

}  // namespace memd
