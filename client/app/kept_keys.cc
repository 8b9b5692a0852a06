#include "client/app/kept_keys.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/shell_word.h"
#include "profile/query/name_filter.h"
#include "profile/query/window_query.h"

namespace memd {
namespace {

// Keys that only single samples have, each with the nearest keys that a window keeps.
constexpr std::pair<absl::string_view, absl::string_view> kSubstitutes[] = {{"ip", "code"},
                                                                            {"addr_to", "symbol_to"},
                                                                            {"daddr", "data"},
                                                                            {"dcacheline", "line_place"},
                                                                            {"phys_daddr", "data_node"},
                                                                            {"local_weight", "latency"},
                                                                            {"data_src", "mem,hops,snoop,tlb"}};

// The keys of --sort, with each that is not kept replaced by its substitutes, or left out if it has none.
std::string KeptKeys(const v1::QueryRequest& query) {
  std::vector<absl::string_view> names;
  for (const std::string& name : query.keys()) {
    const auto* const found =
        std::ranges::find(kSubstitutes, name, &std::pair<absl::string_view, absl::string_view>::first);
    if (WindowsCanAnswer(KeyNamed(name))) names.emplace_back(name);
    if (found != std::end(kSubstitutes)) names.push_back(found->second);
  }
  return absl::StrJoin(names, ",");
}

// The command line with other keys for --sort.
std::string WithSort(const std::vector<std::string>& arguments, const std::string& keys) {
  std::string command = "memctl";
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--sort" || word == "-s") {
      ++i;
    } else if (!word.starts_with("--sort=") && !word.starts_with("-s")) {
      absl::StrAppend(&command, " ", ShellWord(word));
    }
  }
  return keys.empty() ? command : absl::StrCat(command, " --sort ", keys);
}

}  // namespace

absl::Status CheckKeysAreKept(const Question& question, const std::vector<std::string>& arguments) {
  const v1::QueryRequest& query = question.query;
  const auto refuse = [&](absl::string_view key, const std::string& remedy) {
    return absl::FailedPreconditionError(
        absl::StrCat(question.file.empty() ? "a daemon" : "a snapshot", " does not keep ", key, "; ", remedy));
  };
  for (const v1::Filter& filter : query.filters()) {
    if (WindowsCanAnswer(KeyNamed(filter.key()))) continue;
    return refuse(filter.key(), question.file.empty()
                                    ? absl::StrCat("to list new samples that have it, run `memctl samples --filter ",
                                                   ShellWord(FilterText(filter)), "` on the host")
                                    : "only a perf.data file has it");
  }
  for (const std::string& key : query.keys()) {
    if (WindowsCanAnswer(KeyNamed(key))) continue;
    return refuse(key, absl::StrCat("the nearest that works is `", WithSort(arguments, KeptKeys(query)), "`",
                                    question.file.empty()
                                        ? absl::StrCat(", and `memctl samples --fields ",
                                                       absl::StrJoin(query.keys(), ","), "` lists new samples with it")
                                        : ""));
  }
  return absl::OkStatus();
}

}  // namespace memd
