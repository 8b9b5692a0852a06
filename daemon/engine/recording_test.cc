// perf.data in every form, through the engine.

#include "test/fixtures/recording.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <random>
#include <thread>

#include "daemon/engine/engine.h"
#include "decoders/perf_data/header.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/spe_record.h"

namespace memd {
namespace {

using fixtures::Counts, fixtures::Recording, fixtures::RecordWriter, fixtures::SpeRecord;
using perf::Comm, perf::RecordType;
using ::testing::Contains, ::testing::HasSubstr, ::testing::IsEmpty;

constexpr perf::TaskId kTask = {7, 7};

class RecordingTest : public ::testing::Test {
 protected:
  absl::Status Ask(const std::string& path, absl::string_view keys) {
    answer_.Clear();
    return NewEngine({.path = path})->Query(fixtures::Ask(keys), fixtures::Into(answer_));
  }
  Counts Count(const std::string& path, absl::string_view keys) {
    const absl::Status status = Ask(path, keys);
    EXPECT_TRUE(status.ok()) << status;
    return fixtures::CountsOf(answer_);
  }
  std::string Save(const std::string& bytes) { return directory_.Write("perf.data", bytes); }
  Counts Count(Recording& recording, absl::string_view keys) { return Count(Save(recording.Build()), keys); }
  Counts CountThroughFifo(const std::string& bytes, absl::string_view keys) {
    const std::string path = directory_ / "fifo";
    mkfifo(path.c_str(), 0600);
    setenv("TMPDIR", directory_.path().c_str(), 1);
    const std::jthread writer([&] { fixtures::WriteFile(path, bytes); });
    return Count(path, keys);
  }
  const v1::Ledger& ledger() const { return answer_.summary().ledger(); }
  const auto& warnings() const { return answer_.summary().source().warnings(); }

  const fixtures::TempDir directory_;
  v1::Answer answer_;
};

// Loads, faults and SPE records, in several rounds, around an exec.
std::string MixedRecording(const Recording::Form& form) {
  Recording recording(form);
  const RecordWriter spe = recording.AddSpeEvent({fixtures::kNeoverseN1});
  const RecordWriter faults = recording.AddEvent({.type = perf::kSoftwarePmu,
                                                  .config = perf::software::kPageFaults,
                                                  .period = 1,
                                                  .sample_type = Recording::kCommonFields | perf::sample::kCallchain},
                                                 "page-faults");
  for (uint64_t round = 0; round < 6; ++round) {
    if (round % 3 == 0) recording.Add(faults.Write(1000 * round + 1, 0, Comm{kTask, round == 0 ? "old" : "new", true}));
    std::string trace;
    for (uint64_t time_ns = 1000 * round + 2; time_ns < 1000 * round + 102; ++time_ns) {
      recording.Add(faults.Write({.task = kTask, .time_ns = time_ns}));
      trace += SpeRecord{.context = kTask.tid, .source = 0xE, .ticks = time_ns}.Encode();
    }
    recording.Add(spe.Write(1000 * round + 500, 0, perf::Aux{recording.AddTrace(0, trace)}));
    recording.FinishRound();
  }
  return recording.Build();
}

Counts MixedCounts() {
  return {{"old,fault,unknown", 300}, {"old,load,RAM", 300}, {"new,fault,unknown", 300}, {"new,load,RAM", 300}};
}

TEST_F(RecordingTest, EveryFormGivesTheSameAnswerFromAFileOrAPipe) {
  for (const std::endian order : {std::endian::little, std::endian::big}) {
    for (const std::optional<RecordType> compression :
         {std::optional<RecordType>(), {RecordType::kCompressed}, {RecordType::kCompressed2}}) {
      for (const int container : {0, 1, 2}) {
        const std::string bytes =
            MixedRecording({order, /*pipe=*/container == 1, compression, /*long_is_32_bits=*/container == 2});
        EXPECT_EQ(Count(Save(bytes), "comm,op,mem"), MixedCounts());
        EXPECT_EQ(CountThroughFifo(bytes, "comm,op,mem"), MixedCounts());
        EXPECT_EQ(ledger().malformed(), 0);
        EXPECT_THAT(warnings(), IsEmpty());
        EXPECT_TRUE(answer_.summary().source().simulated());
      }
    }
  }
}

TEST_F(RecordingTest, AnUnfinishedRecordingIsReadWithAWarning) {
  EXPECT_EQ(Count(Save(MixedRecording({.unfinished = true})), "comm,op,mem"), MixedCounts());
  EXPECT_THAT(warnings(), Contains(HasSubstr("never finished")));
}

TEST_F(RecordingTest, ACutAnywhereGivesAWarningOrAnErrorAndNoInventedSample) {
  for (const Recording::Form& form : {Recording::Form{}, {.compression = RecordType::kCompressed2}}) {
    const std::string whole = MixedRecording(form);
    for (size_t size = 0; size < whole.size() - 400; size += 1 + size / 16) {
      if (!Ask(Save(whole.substr(0, size)), "comm,op,mem").ok()) continue;
      EXPECT_THAT(warnings(), Contains(HasSubstr("cut short"))) << size;
      for (const auto& [row, samples] : fixtures::CountsOf(answer_))
        EXPECT_LE(samples, MixedCounts()[row]) << size << row;
    }
  }
}

TEST_F(RecordingTest, RandomDamageNeverCrashesOrUnbalancesTheLedger) {
  std::mt19937_64 random(1);
  for (const Recording::Form& form : {Recording::Form{}, {.pipe = true}, {.compression = RecordType::kCompressed}}) {
    const std::string whole = MixedRecording(form);
    for (int i = 0; i < 150; ++i) {
      std::string bytes = whole;
      for (const size_t at : {random() % 900, random() % bytes.size(), bytes.size() - 1 - random() % 900}) {
        if (random() % 2 == 0) bytes[at] = static_cast<char>(random());
      }
      if (!Ask(Save(bytes), "comm,dso,mem,cpu_node").ok()) continue;
      EXPECT_EQ(ledger().decoded(), ledger().counted() + ledger().not_memory());
    }
  }
}

TEST_F(RecordingTest, ACompressedRecordThatClaimsTooMuchEndsTheRecordingClearly) {
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  recording.Add(event.Write({}) + event.Frame(RecordType::kCompressed2, 0, event.NewBody().U64(9999).U64(0).bytes()));
  EXPECT_EQ(Count(recording, "op"), (Counts{{"load", 1}}));
  EXPECT_THAT(warnings(), Contains(HasSubstr("claims more data")));
}

TEST_F(RecordingTest, OtherFilesGetTheCauseAndTheRemedy) {
  const auto error = [&](const std::string& path) { return std::string(Ask(path, "op").message()); };
  EXPECT_THAT(error(Save("")), HasSubstr("empty"));
  EXPECT_THAT(error(Save("# some text that is long enough")), HasSubstr("not a perf.data"));
  EXPECT_THAT(error(directory_ / "missing"), HasSubstr("No such file"));

  Recording cycles;
  cycles.Add(cycles.AddEvent({.period = 1, .sample_type = Recording::kCommonFields}, "cycles").Write({}));
  const std::string path = Save(cycles.Build());
  EXPECT_THAT(error(path), AllOf(HasSubstr("1 sample of cycles"), HasSubstr("perf mem record")));
  EXPECT_EQ(NewEngine({.path = path})->GetStatus().value().ledger().decoded(), 1);
}

TEST_F(RecordingTest, ADirectorysFilesExplainEachOther) {
  for (const bool compressed : {false, true}) {
    Recording recording;
    const RecordWriter event = recording.AddPebsEvent();
    recording.SetFeature(perf_data::Feature::kDirectoryFormat, recording.NewBody().U64(1).bytes());
    recording.Add(event.Write(1, 0, Comm{kTask, "old", true}));
    const auto write_part = [&](const char* name, const std::string& records) {
      directory_.Write(
          name, compressed ? fixtures::Deflater(RecordType::kCompressed2, std::endian::little).Wrap(records) : records);
    };
    write_part("threads/data.0",
               event.Write({.task = kTask, .time_ns = 5}) + event.Write({.task = kTask, .time_ns = 20}));
    write_part("threads/data.1",
               event.Write(10, 1, Comm{kTask, "new", true}) + event.Write({.task = kTask, .time_ns = 30}));
    directory_.Write("threads/data", recording.Build());
    EXPECT_EQ(Count(directory_ / "threads", "comm"), (Counts{{"old", 1}, {"new", 2}}));
  }
}

TEST_F(RecordingTest, SideBandFromALaterRoundStillExplainsASample) {
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  recording.Add(event.Write(1, 0, Comm{{1, 1}, "init", true}));
  recording.FinishRound();
  // CPU 1's ring was read before the fork, and CPU 0's after the child had mapped and touched something.
  recording.Add(event.Write(20, 0, perf::Mmap{kTask, 0x400000, 0x1000, 0, "/lib/a.so"}) +
                event.Write({.task = kTask, .time_ns = 40}));
  recording.FinishRound();
  recording.Add(event.Write(10, 1, perf::Fork{kTask, {1, 1}}) + event.Write(30, 1, Comm{kTask, "child"}));
  for (int i = 0; i < 4; ++i) recording.FinishRound();
  EXPECT_EQ(Count(recording, "comm,dso"), (Counts{{"child,a.so", 1}}));
}

TEST_F(RecordingTest, WithoutTimesTheOrderOfTheFileDecides) {
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent(perf::sample::kTid | perf::sample::kDataSrc);
  for (const char* name : {"first", "second"})
    recording.Add(event.Write(0, 0, Comm{kTask, name, true}) + event.Write({.task = kTask}));
  EXPECT_EQ(Count(recording, "comm,time"), (Counts{{"first,unknown", 1}, {"second,unknown", 1}}));
}

TEST_F(RecordingTest, CountsEachLossOnce) {
  using enum perf::Loss::Cause;
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  recording.Add(event.Write({.time_ns = 1}) + event.Write(2, 0, perf::Loss{kFullRing, 10}) +
                event.Write(3, 0, perf::Loss{kDriver, 100}) + event.Write(4, 0, perf::Loss{kThrottle}) +
                event.Write(0, 0, perf::Loss{kTotal, 13}));
  Count(recording, "op");
  EXPECT_EQ(std::pair(ledger().lost(), ledger().throttles()), std::pair(113UL, 1UL));
}

TEST_F(RecordingTest, EachCpuUsesItsOwnDataSourceTable) {
  for (const int version : {1, 2}) {
    Recording recording;
    recording.AddSpeEvent({fixtures::kNeoverseV2, fixtures::kAmpereOne, fixtures::kUnlistedCore}, version);
    for (const int cpu : {0, 1, 2}) recording.AddTrace(cpu, SpeRecord{.source = 8}.Encode());
    EXPECT_EQ(Count(recording, "cpu,mem"), (version == 1 ? Counts{{"0,L2", 1}, {"1,L2", 1}, {"2,L2", 1}}
                                                         : Counts{{"0,L2", 1}, {"1,L1", 1}, {"2,unknown", 1}}));
  }
  EXPECT_THAT(warnings(), Contains(HasSubstr("--spe-table")));
  answer_.Clear();
  ASSERT_TRUE(NewEngine({.path = directory_ / "perf.data", .spe_table = spe::SourceTable::kNeoverse})
                  ->Query(fixtures::Ask("mem", "cpu=2"), fixtures::Into(answer_))
                  .ok());
  EXPECT_EQ(fixtures::CountsOf(answer_), (Counts{{"L2", 1}}));
  EXPECT_THAT(warnings(), Contains(HasSubstr("assumed")));
}

TEST_F(RecordingTest, SpeTakesThreadsFromContextPacketsOrElseSwitches) {
  Recording recording;
  const RecordWriter event = recording.AddSpeEvent({fixtures::kNeoverseN1, fixtures::kNeoverseN1});
  recording.Add(event.Write(10, 0, perf::Switch{0, {5, 6}}) + event.Write(20, 0, perf::Switch{0, {0, 0}}) +
                event.Write(1, 1, perf::Switch{1, {8, 8}}));
  recording.AddTrace(0, SpeRecord{.ticks = 5}.Encode() + SpeRecord{.ticks = 15}.Encode() +
                            SpeRecord{.context = 9, .ticks = 16}.Encode() + SpeRecord{.ticks = 25}.Encode() +
                            SpeRecord{}.Encode());
  EXPECT_EQ(Count(recording, "pid,tid"), (Counts{{"unknown,unknown", 2}, {"5,6", 1}, {"unknown,9", 1}, {"0,0", 1}}));
}

TEST_F(RecordingTest, APerThreadTraceIsPlacedByItsAuxRecords) {
  Recording recording;
  const RecordWriter event =
      recording.AddSpeEvent({fixtures::kNeoverseN1}, 2, perf::sample::kTid | perf::sample::kIdentifier);
  const std::string record = SpeRecord{.source = 0}.Encode();
  recording.Add(event.Write(0, 0, Comm{kTask, "old", true}) + event.Write(0, 0, perf::Aux{record.size()}, kTask) +
                event.Write(0, 0, Comm{kTask, "new", true}) + event.Write(0, 0, perf::Aux{3 * record.size()}, kTask));
  recording.AddTrace(-1, record + record + record, kTask.tid);
  EXPECT_EQ(Count(recording, "comm,cpu,mem"), (Counts{{"old,unknown,L1", 1}, {"new,unknown,L1", 2}}));
}

TEST_F(RecordingTest, ARecordSplitBetweenChunksIsJoinedButAPartialOneIsDropped) {
  Recording recording;
  const RecordWriter event = recording.AddSpeEvent({fixtures::kNeoverseN1});
  const auto record = [](uint16_t latency) {
    return SpeRecord{.latency = latency, .address = 0x1122334455, .ticks = 5}.Encode();
  };
  recording.AddTrace(0, record(1) + record(2).substr(0, 19));
  recording.FinishRound();
  const uint64_t end = recording.AddTrace(0, record(2).substr(19) + record(3).substr(0, 21) + record(4));
  recording.Add(event.Write(
      9, 0, perf::Aux{end - record(4).size(), perf::aux::kPartial | perf::aux::kTruncated | perf::aux::kCollision}));
  EXPECT_EQ(Count(recording, "local_weight,daddr"),
            (Counts{{"1,0x1122334455", 1}, {"2,0x1122334455", 1}, {"4,0x1122334455", 1}}));
  EXPECT_EQ(std::tuple(ledger().malformed(), ledger().truncations(), ledger().collisions()), std::tuple(1, 1, 1));
}

TEST_F(RecordingTest, BothSizesOfTimeConversionInBothOrders) {
  for (const std::endian order : {std::endian::little, std::endian::big}) {
    for (const bool long_form : {false, true}) {
      Recording recording({.order = order});
      const RecordWriter event = recording.AddSpeEvent({fixtures::kNeoverseN1});
      fixtures::ByteWriter body = event.NewBody().U64(1).U64(6).U64(1000);
      if (long_form) body.U64(0x10000).U64(0xFFFF).U8(1).U8(1).Zeros(6);
      recording.Add(event.Frame(RecordType::kTimeConv, 0, body.bytes()));
      recording.AddTrace(0, SpeRecord{.ticks = 10}.Encode());
      EXPECT_EQ(Count(recording, "time"), (Counts{{long_form ? "0.000197638" : "0.000001030", 1}}));
    }
  }
}

// There is no checksum to show a changed value. But a changed size could hide the samples after it.
TEST_F(RecordingTest, NoFlippedBitInARecordsSizeLosesSamplesInSilence) {
  Recording recording({.pipe = true});
  const RecordWriter event = recording.AddPebsEvent(perf::sample::kIp | perf::sample::kTid | perf::sample::kDataSrc);
  for (int round = 0; round < 2; ++round) {
    recording.Add(event.Write(0, 0, Comm{kTask, "name"}));
    for (int i = 0; i < 5; ++i) recording.Add(event.Write({.task = kTask, .data_src = fixtures::kL1Hit}));
    recording.FinishRound();
  }
  const std::string whole = recording.Build();
  const Counts truth = Count(Save(whole), "mem");
  ASSERT_EQ(truth, (Counts{{"L1", 10}}));
  for (size_t at = perf_data::kPreambleSize; at < whole.size();
       at += perf::RecordSize(&BytesOf(whole)[at], std::endian::little)) {
    for (int bit = 0; bit < 10; ++bit) {
      std::string bytes = whole;
      bytes[at + 6 + bit / 8] ^= static_cast<char>(1 << bit % 8);
      if (!Ask(Save(bytes), "mem").ok()) continue;
      EXPECT_TRUE(fixtures::CountsOf(answer_) == truth || ledger().malformed() > 0) << at << " " << bit;
    }
  }
}

}  // namespace
}  // namespace memd
