// History and snapshots: as they are, or as heads and tables that get their checksums here, since a fuzzer cannot guess
// those.

#include "profile/storage/stored.h"

#include <zstd.h>

#include "absl/strings/str_split.h"
#include "profile/storage/snapshot.h"
#include "profile/table/packed_table.h"
#include "profile/window/window_builder.h"
#include "profile/window/window_choice.h"
#include "test/fixtures/windows.h"
#include "test/fuzz/fuzzer.h"
#include "test/fuzz/questions.h"

namespace memd::fuzz {
namespace {

// Between the windows of an open form, and between a window's head and each of its tables.
constexpr absl::string_view kNextWindow = "<window>", kNextTable = "<table>";

std::string Opened(const Window& window) {
  constexpr size_t kFrameBytes = 24;
  const std::string record = EncodeWindow(window).value();
  std::string text = record.substr(kFrameBytes, record.size() - kFrameBytes - window.packed_bytes());
  for (const StoredTable& table : window.tables)
    absl::StrAppend(&text, kNextTable, DecompressTable(window.ReadPacked(table).value()).value());
  return text;
}

std::string Sealed(absl::string_view opened) {
  const std::vector<std::string> parts = absl::StrSplit(opened, kNextTable);
  v1::Record record;
  if (!record.ParseFromString(parts[0])) return "";
  std::string body;
  for (int i = 1; i < std::ssize(parts) && i <= record.window().tables_size(); ++i) {
    std::string packed(ZSTD_compressBound(parts[i].size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), parts[i].data(), parts[i].size(), 1));
    record.mutable_window()->mutable_tables(i - 1)->set_bytes(packed.size());
    body += packed;
  }
  return EncodeRecord(record, body);
}

// As a daemon does with what it finds on its disk.
void AddUp(const std::shared_ptr<Input>& file) {
  const std::vector<WindowPtr> windows = ChooseWindows(ReadStored(file).value().windows);
  if (windows.empty()) return;
  std::vector<WindowPtr> unreadable;
  const Window sum = MergeWindows(windows, 300, /*max_bytes=*/windows.size() % 2 == 0 ? 4096 : 500, unreadable);
  for (const StoredTable& table : sum.tables) Require(sum.Unpack(table.keys.List()).ok(), "a sum can be read");
}

}  // namespace

std::vector<std::string> Seeds() {
  const std::string snapshot = SimulatedSnapshot(1);
  const std::string opened = Opened(*ReadStored(std::make_shared<MemoryInput>(snapshot)).value().windows.at(0));
  // These are small enough to be added up.
  std::string small;
  for (const uint64_t second : {1, 2}) {
    Window window = fixtures::At(fixtures::Load{.samples = 2, .seed = second}.Second(), static_cast<int64_t>(second));
    window.first_sequence = window.last_sequence = second;
    auto source = std::make_shared<v1::Source>();
    source->set_latency_kind("any");
    window.source = source;
    absl::StrAppend(&small, Opened(window), kNextWindow);
  }
  std::vector seeds = {Chosen(0, Chosen(0, snapshot))};
  for (size_t question = 0; question <= kQuestions; ++question) {
    for (const std::string& windows : {opened, small}) seeds.push_back(Chosen(1, Chosen(question, windows)));
  }
  return seeds;
}

void Fuzz(absl::string_view input) {
  const google::protobuf::LogSilencer quiet;
  const bool is_open = Choose(input, 2) == 1;
  const size_t question = Choose(input, kQuestions + 1);
  std::string bytes(is_open ? "" : input);
  for (const absl::string_view window : absl::StrSplit(is_open ? input : "", kNextWindow, absl::SkipEmpty()))
    bytes += Sealed(window);
  const auto file = std::make_shared<MemoryInput>(bytes);
  const absl::StatusOr<std::unique_ptr<Backend>> snapshot = OpenSnapshot(file, "snapshot");
  if (snapshot.ok()) question == kQuestions ? AddUp(file) : AskQuestion(question, **snapshot);
}

}  // namespace memd::fuzz
