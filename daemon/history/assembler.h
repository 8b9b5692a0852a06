// Merges the workers' tallies into one named window for each second.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/naming/namer.h"
#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/tally.h"
#include "profile/window/window_builder.h"

namespace memd {

// What the pipeline has to count for windows, by second: tables of totals, and one of detail with about
// `detail_rate` rows a second. With 0 nothing is thinned.
Plan WindowPlan(double detail_rate = 0);
// The same with a random secret: windows may be passed on, so their hashes of addresses must not be reversible.
Plan WindowPlanWithSecret(double detail_rate = 0);
// How many tables at the start of these plans count every sample, whatever happens.
inline constexpr size_t kExactWindowTables = 1;

// Belongs to one thread.
class Assembler {
 public:
  struct Options {
    size_t max_window_bytes = size_t{1} << 50;
    // For the windows that are still open. Beyond it, the oldest closes early.
    size_t max_open_bytes = ~size_t{0};
    // For each table. By default it suits a daemon: it holds the code that a busy host runs most.
    RowNamer::Options names = {.max_bytes = size_t{1} << 20, .names_are_final = false};
  };
  using Sink = absl::FunctionRef<void(Window)>;

  // `plan` is a WindowPlan(). It and `symbolizer` must outlive this.
  Assembler(const Plan& plan, Symbolizer& symbolizer, Options options);

  // Gives `sink` the windows that this completes, in order but for late ones. A second without samples has one too.
  void Add(Delivery& delivery, Sink sink);

 private:
  struct Open {
    v1::Ledger ledger;
    WindowBuilder tables;
  };

  void Merge(Tally& tally, const Catalog::Snapshot& catalog);
  void CloseOldest(Sink sink);
  Window NewWindow(int64_t second) const;
  void FillUntil(int64_t second, Sink sink);

  const Plan& plan_;
  const Options options_;
  std::vector<RowNamer> namers_;  // By table.
  std::shared_ptr<const v1::Source> source_;
  std::map<int64_t, Open> open_;
  size_t open_bytes_ = 0;
  std::optional<int64_t> next_second_;  // The first that has no window yet.
};

}  // namespace memd
