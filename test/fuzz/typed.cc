// What people type: times, keys, filters, targets and files of flags.

#include "absl/strings/str_split.h"
#include "client/app/query_flags.h"
#include "client/backends/targets.h"
#include "daemon/config.h"
#include "profile/query/query.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

// A line each for --since, --until, --at and --sort, and then for any number of filters.
void Question(absl::string_view text) {
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  lines.resize(std::max<size_t>(lines.size(), 4));
  QueryFlags options;
  std::tie(options.since, options.until, options.at) = std::tie(lines[0], lines[1], lines[2]);
  options.keys = {lines[3]};
  options.filters.assign(lines.begin() + 4, lines.end());
  const absl::StatusOr<v1::QueryRequest> request = MakeQuery(options, absl::FromUnixSeconds(1'800'000'000));
  Require(request.ok() || absl::IsInvalidArgument(request.status()), "a mistake is wrong usage");
  if (request.ok()) Query::Parse(*request).IgnoreError();
}

void Targets(absl::string_view text) {
  const Fd file = FileWith(text);
  for (const std::string& target : ReadTargets({}, {PathOf(file)}).value_or(std::vector<std::string>()))
    Require(target.starts_with("unix:") || ParseTarget(target).value_or("") == target, "a target stays as it is");
}

void Flags(absl::string_view text) {
  const Fd file = FileWith(text);
  const std::string path = PathOf(file);
  const std::array arguments = {"memd", "--config", path.c_str()};
  const absl::Status status = ParseConfig(arguments.size(), arguments.data()).status();
  Require(status.ok() || absl::IsInvalidArgument(status), "a mistake is wrong usage");
}

}  // namespace

std::vector<std::string> Seeds() {
  std::vector seeds = {Chosen(0, "1d 2h30min\n1.5s\n\nsymbol, Mem\nmem=RAM\nlatency=16-17\nevent=l1d-miss"),
                       Chosen(0, "2027-01-31T03:10:00.5 +01:00\n03:15\n\n\ndaddr=0x7f00\npid=other"),
                       Chosen(0, "\n\n2027-01-01 03:10 UTC\ncpu"),
                       Chosen(1, "\uFEFFdb-17\r\n[::1]:7641 # a comment\nfe80::1\nunix:///run/memd.sock\n"),
                       Chosen(2,
                              "--http = :7640\nmemory_budget: 1GiB\nops load,store\nspe-events=l1d-miss\nrate "
                              "500\nno-physical\ntls-allow a,b\n"),
                       Chosen(2, "replay = \"a b\"\nspeed max\nloop\ndetail 0\nspe-table neoverse\n")};
  for (const Key& key : AllKeys()) seeds.push_back(Chosen(0, absl::StrCat("\n\n\n", key.name, "\n", key.name, "=1")));
  return seeds;
}

void Fuzz(absl::string_view input) {
  constexpr std::array kReaders = {Question, Targets, Flags};
  const size_t reader = Choose(input, kReaders.size());
  kReaders.at(reader)(input);
}

}  // namespace memd::fuzz
