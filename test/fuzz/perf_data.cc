// perf.data, through the whole engine. The windows that a daemon would make of it must have the file's totals.

#include "daemon/engine/engine.h"
#include "profile/storage/snapshot.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/spe_record.h"
#include "test/fuzz/fuzzer.h"
#include "test/fuzz/questions.h"

namespace memd::fuzz {
namespace {

using fixtures::Recording, fixtures::SpeRecord;

std::string SmallRecording(const Recording::Form& form, bool is_spe) {
  constexpr perf::TaskId kParent = {7, 7}, kChild = {8, 8};
  constexpr uint64_t kHitm = 0x10668000842 | Bit(23);
  Recording recording(form);
  const fixtures::RecordWriter event =
      is_spe ? recording.AddSpeEvent({fixtures::kHiSilicon, fixtures::kNeoverseN1}) : recording.AddPebsEvent();
  recording.SetTwoNodes(2, Bit(30));
  recording.Add(event.Write(1, 0, perf::Comm{kParent, "parent", true}) +
                event.Write(2, 0, perf::Mmap{kParent, 0x400000, 0x2000, 0, "/no/program", {"id"}, true}) +
                event.Write(3, 0, perf::Mmap{kParent, 0x402000, 0x1000, 0, "//anon"}) +
                event.Write(3, 0, perf::Mmap{{}, Bit(63), Bit(24), 0, "[kernel.kallsyms]_text", {}, true, true}) +
                event.Write(4, 1, perf::Fork{kChild, kParent}) + event.Write(5, 1, perf::Switch{1, kChild}));
  for (const uint64_t time_ns : {10, 1'500'000'000}) {
    if (is_spe) {
      const std::string load =
          SpeRecord{.events = 0x32, .address = 0x402008, .physical = 0x1000, .source = 1, .ticks = time_ns}.Encode();
      const std::string store = SpeRecord{.context = 7, .operation = SpeRecord::kStore, .address = 0x402010}.Encode();
      for (const int cpu : {0, 1})
        recording.Add(event.Write(time_ns, cpu, perf::Aux{recording.AddTrace(cpu, load + store)}));
    } else {
      for (const uint64_t source : {kHitm, fixtures::kL3HitTlbMiss})
        recording.Add(event.Write({.task = kChild,
                                   .time_ns = time_ns,
                                   .address = 0x402008,
                                   .weight = 90,
                                   .data_src = source,
                                   .physical = 0x1000}));
    }
    recording.Add(event.Write(time_ns + 1, 0, perf::Loss{.count = 1}) +
                  event.Write(time_ns + 2, 1, perf::Exit{kChild}));
    recording.FinishRound();
  }
  return recording.Build();
}

void CompareWithWindows(Backend& file) {
  const std::optional<v1::Answer> direct = CheckedAnswer(file, "op,mem,snoop");
  const absl::StatusOr<std::string> bytes = SnapshotOf(file);
  if (!direct || !bytes.ok()) return;
  const absl::StatusOr<std::unique_ptr<Backend>> snapshot =
      OpenSnapshot(std::make_shared<MemoryInput>(*bytes), "snapshot");
  Require(snapshot.ok(), "a snapshot opens");
  const std::optional<v1::Answer> stored = CheckedAnswer(**snapshot, "op,mem,snoop");
  Require(stored && fixtures::CountsOf(*stored) == fixtures::CountsOf(*direct), "windows have the file's totals");
}

}  // namespace

std::vector<std::string> Seeds() {
  const Recording::Form forms[] = {
      {}, {.pipe = true}, {.order = std::endian::big}, {.compression = perf::RecordType::kCompressed2}};
  std::vector<std::string> seeds;
  for (size_t question = 0; question <= kQuestions; ++question) {
    for (const bool is_spe : {false, true})
      seeds.push_back(Chosen(question, SmallRecording(forms[question % std::size(forms)], is_spe)));
  }
  return seeds;
}

void Fuzz(absl::string_view input) {
  const size_t question = Choose(input, kQuestions + 1);
  const Fd file = FileWith(input);

  const std::unique_ptr<Backend> engine = NewEngine({.path = PathOf(file)});
  question == kQuestions ? CompareWithWindows(*engine) : AskQuestion(question, *engine);
}

}  // namespace memd::fuzz
