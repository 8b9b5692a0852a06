// Writes pprof's format.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "base/string_pool.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"
#include "proto/pprof.pb.h"

namespace memd {

class PprofBuilder {
 public:
  struct Frame {
    absl::string_view function;
    // The rest may be unknown.
    absl::string_view binary = {};  // A value of that key, or else a file's name.
    uint64_t file_offset = 0;
    absl::string_view source_file = {};
    int64_t line = 0;
  };
  using Label = std::pair<absl::string_view, absl::string_view>;  // Its name and its text.

  PprofBuilder() { strings_.Intern(""); }

  // Gives the frame's number.
  uint64_t LocationOf(const Frame& frame);
  // `locations` has the innermost first.
  void Add(std::vector<uint64_t> locations, std::span<const Label> labels, const Measures& measures);

  // Gzipped.
  std::string Finish(const v1::Summary& summary) &&;

 private:
  int64_t Text(absl::string_view text) { return strings_.Intern(text); }
  void Describe(absl::string_view type, absl::string_view unit, pprof::Profile::ValueType& out);
  uint64_t MappingOf(absl::string_view binary);
  uint64_t FunctionOf(const Frame& frame);

  pprof::Profile profile_;
  StringPool strings_;
  absl::flat_hash_map<int64_t, uint64_t> mappings_;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, uint64_t> functions_;               // By name and source file.
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, uint64_t>, uint64_t> locations_;  // By mapping, function, offset.
  // By locations, and by the labels' names and texts in turn.
  absl::btree_map<std::pair<std::vector<uint64_t>, std::vector<int64_t>>, CoreSums> samples_;
};

}  // namespace memd
