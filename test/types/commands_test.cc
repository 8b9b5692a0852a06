// What memctl shows of heap objects. The program is real, and its samples are simulated.

#include <map>

#include "absl/strings/str_cat.h"
#include "client/memctl_fixture.h"
#include "decoders/instructions/architecture.h"
#include "test/fixtures/built_program.h"
#include "test/fixtures/process.h"
#include "test/fixtures/recording.h"

namespace memd::fixtures {
namespace {

using ::testing::ContainsRegex, ::testing::HasSubstr, ::testing::Not;

// At -O2 each function starts with its one access.
constexpr const char* kSource = R"(
namespace shop { struct Order { long price; char note[180]; long quantity; }; }
struct Queue { long head, tail; };
struct Shelf { int count; Queue queue; };
typedef struct Unused { char tag; int low : 4, high : 4; double value; } Alias;
extern "C" {
long Price(shop::Order* order) { return order->price; }
long Quantity(shop::Order* order) { return order->quantity; }
long Head(Shelf* shelf) { return shelf->queue.head; }
long Tail(Shelf* shelf) { return shelf->queue.tail; }
void SetHead(Shelf* shelf, long head) { shelf->queue.head = head; }
void SetTail(Shelf* shelf, long tail) { shelf->queue.tail = tail; }
double Value(Alias* alias) { return alias->value; }
})";

class CommandsTest : public MemctlFixture {
 protected:
  static constexpr uint64_t kBase = 0x10000000, kHeap = 0x20000000, kHeapBytes = 1 << 20;
  // Values of perf_mem_data_src.
  static constexpr uint64_t kHitmLoad = 0x600800842, kL1Store = 0x200000144;

  void SetUp() override {
    if (kHostArchitecture == Architecture::kPower) GTEST_SKIP() << "types are not followed on POWER";
    directory_.Write("app.cc", kSource);
    const Outcome built = Shell(absl::StrCat("cd ", directory_.path(),
                                             " && g++ -O2 -g -shared -fPIC -fcf-protection=none "
                                             "-Wl,--build-id=0xabcdef01 app.cc -o app && nm --defined-only app"));
    ASSERT_EQ(built.status, 0) << built.err;
    std::map<std::string, uint64_t> code;
    for (const absl::string_view line : absl::StrSplit(built.out, '\n', absl::SkipEmpty())) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ');
      code[words.back()] = kBase + std::stoull(words[0], nullptr, 16);
    }

    Recording recording;
    const RecordWriter writer = recording.AddPebsEvent();
    const RecordWriter stores = recording.AddEvent(
        {.type = 4, .config = 0x2CD, .period = 1000, .sample_type = Recording::kMemoryFields}, "cpu/mem-stores/");
    std::string records = writer.Write(0, 0, perf::Mmap{{1, 1}, kHeap, kHeapBytes, 0, "[heap]"});
    records += MmapRecordsOf(directory_ / "app", kBase, writer);
    uint64_t time_ns = 0;
    const auto add = [&](const char* function, uint32_t tid, uint64_t offset, uint64_t data_src) {
      records += (data_src == kL1Store ? stores : writer)
                     .Write(Sample{.task = {1, tid},
                                   .time_ns = ++time_ns,
                                   .cpu = tid - 1,
                                   .ip = code.at(function),
                                   .address = kHeap + offset,
                                   .weight = data_src == kL1Store ? 0U : 100U,
                                   .data_src = data_src});
    };
    for (uint64_t i = 1; i <= 100; ++i) {
      add("Price", 1, i * 200, kL2Hit);
      add("Quantity", 1, i * 200 + 192, kL2Hit);
      add("Head", 1, 8, kHitmLoad);
      add("SetHead", 1, 8, kL1Store);
      add("Tail", 2, 16, kHitmLoad);
      add("SetTail", 2, 16, kL1Store);
    }
    add("Price", 1, 200, kL1Store);  // This instruction stores nothing, so the sample is another's.
    recording.Add(records);
    directory_.Write("simulated.data", recording.Build());
  }
};

TEST_F(CommandsTest, ReportSharingAndAnnotateNameFields) {
  ASSERT_EQ(Run("report -i FILE --sort type,field --format csv"), 0) << err_;
  for (const char* row : {"Order,Order.price,100,", "Order,Order.quantity,100,", "Shelf,Shelf.queue.head,200,",
                          "Shelf,Shelf.queue.tail,200,", "unknown,unknown,1,"}) {
    EXPECT_THAT(out_, HasSubstr(row));
  }
  ASSERT_EQ(Run("report -i FILE --sort type --filter field=Order.* --format csv"), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("Order,200,"), Not(HasSubstr("Shelf"))));
  ASSERT_EQ(Run("sharing -i FILE"), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("FALSE SHARING  Shelf ([heap]"), HasSubstr("Shelf.queue.head"),
                          HasSubstr("Shelf.queue.tail")));
  ASSERT_EQ(Run("annotate Quantity -i FILE"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Order.quantity"));
}

TEST_F(CommandsTest, LayoutProposesAnOrder) {
  for (const char* name : {"Order", "shop::Order"}) {
    ASSERT_EQ(Run(absl::StrCat("layout -i FILE ", name)), 0) << err_;
    EXPECT_THAT(out_, ContainsRegex("188 +4 +\\(hole\\)"));
    EXPECT_THAT(out_, ContainsRegex("PROPOSED ORDER.* 0 +8 +0 +price.* 8 +8 +0 +quantity.* 16 +180 +0-3 +note"));
    EXPECT_THAT(out_, HasSubstr("Lines touched by hot members: 2 before, 1 after"));
  }
  // Every access to it is named after the struct around it.
  ASSERT_EQ(Run("layout -i FILE Queue --format csv"), 0) << err_;
  EXPECT_THAT(out_, ContainsRegex("head,long int,0,8,0,0,200,100,100,[^\n]*,contended,0,0,true\n"
                                  "tail,long int,8,8,0,0,200,100,100,[^\n]*,contended,64,1,true\n"));
}

TEST_F(CommandsTest, LayoutFindsAStructWithoutSamplesOrSaysThatThereIsNone) {
  ASSERT_EQ(Run("layout -i FILE Alias"), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("Unused in "), ContainsRegex("1 +1 +0 +low\\|high"),
                          HasSubstr("No access to it was sampled."), Not(HasSubstr("PROPOSED"))));
  EXPECT_EQ(Run("layout -i FILE other::Order"), 1);
  EXPECT_THAT(err_, HasSubstr("no sampled program has a struct or class named 'other::Order'"));
}

TEST_F(CommandsTest, ASnapshotGivesFieldsToo) {
  const std::string snapshot = directory_ / "snapshot";
  ASSERT_EQ(Run("snapshot -i FILE -o " + snapshot), 0) << err_;
  ASSERT_EQ(Run("report --sort field --format csv -i " + snapshot), 0) << err_;
  EXPECT_THAT(out_, AllOf(HasSubstr("Order.price,"), HasSubstr("Shelf.queue.tail,")));
}

}  // namespace
}  // namespace memd::fixtures
