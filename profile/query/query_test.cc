// Keys, tables, and queries.

#include "profile/query/query.h"

#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "base/demangle.h"
#include "base/printable.h"
#include "decoders/access.h"
#include "profile/query/listing.h"
#include "profile/query/ranking.h"
#include "profile/schema/latency_bucket.h"
#include "profile/table/table.h"
#include "profile/window/roles.h"
#include "test/fixtures/answers.h"

namespace memd {
namespace {

using fixtures::Ask;
using fixtures::Counts;
using fixtures::CountsOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Each row is its values, separated by commas, and its samples. A sample weighs 10.
Table MakeTable(absl::string_view names, const std::vector<std::pair<std::string, uint64_t>>& rows) {
  TableBuilder table(Keys(names));
  for (const auto& [text, samples] : rows) {
    std::vector<Code> codes;
    for (const absl::string_view value : absl::StrSplit(text, ',')) {
      const Key& key = *table.keys()[codes.size()];
      codes.push_back(key.is_name() ? table.Intern(value) : key.Parse(value).value());
    }
    Measures measures{{samples, 10 * samples, samples, samples, 10 * samples, samples}, {}};
    measures.AssumeEqualSamples();
    table.Add(codes, measures);
  }
  return table.Build();
}

v1::Answer Answer(const v1::QueryRequest& request, std::vector<Table> tables) {
  Query query = Query::Parse(request).value();
  v1::Summary summary;
  for (Table& table : tables) {
    query.Add(table);
    for (const Measures& row : table.measures)
      summary.mutable_ledger()->set_decoded(summary.ledger().decoded() + row.samples);
  }
  v1::Answer answer;
  EXPECT_TRUE(query.Finish(summary, fixtures::Into(answer)).ok());
  return answer;
}

TEST(FilterTest, ARangeOfLatenciesTakesEveryBucketThatItTouches) {
  const Table table = MakeTable("op,latency", {{"load,20", 1}, {"load,97", 2}, {"load,300", 4}, {"load,9000", 8}});
  const auto samples = [&](const char* filter) {
    return Answer(Ask("op", filter), {table}).summary().total().samples();
  };
  EXPECT_EQ(samples("latency=100"), 2);
  EXPECT_EQ(samples("latency=96-103"), 2);
  EXPECT_EQ(samples("latency=100-500"), 6);
  EXPECT_EQ(samples("latency=100-"), 14);
  for (const char* wrong : {"latency=100-junk", "latency=500-100", "latency=-100", "latency=1-2-3"})
    EXPECT_THAT(std::string(Query::Parse(Ask("op", wrong)).status().message()), HasSubstr("such as 100-500")) << wrong;
}

TEST(RankingTest, TiesGoByValueHoweverWideTheKeysAre) {
  std::mt19937_64 random(1);
  for (const char* keys : {"comm,pid,symbol", "pid,daddr,comm,tid", "daddr,pid"}) {
    TableBuilder table(Keys(keys));
    for (int row = 0; row < 3000; ++row) {
      std::vector<Code> codes;
      for (const Key* key : table.keys()) {
        const uint64_t few = random() % 12;
        const uint64_t number = key->kind == Key::Kind::kAddress ? few << 60 : few << 10;
        codes.push_back(few == 0
                            ? kUnknownCode
                            : (key->is_name() ? table.Intern(absl::StrCat("name", few)) : static_cast<Code>(number)));
      }
      table.Add(codes, Measures::OfSample(1, 10));
    }
    const auto order = [&](uint32_t row) {
      std::vector<std::pair<absl::string_view, uint64_t>> values;
      for (size_t k = 0; k < table.keys().size(); ++k) {
        const bool is_name = table.keys()[k]->is_name();
        values.emplace_back(is_name ? table.NameOf(table.code(row, k)) : "", is_name ? 0 : table.code(row, k));
      }
      return std::pair(~table.measures(row).samples, values);
    };
    const std::vector<uint32_t> all = Ranked(table, 0);
    ASSERT_EQ(all.size(), table.size());
    EXPECT_TRUE(std::ranges::is_sorted(all, {}, order)) << keys;
    EXPECT_EQ(Ranked(table, 50), std::vector(all.begin(), all.begin() + 50)) << keys;
  }
}

TEST(PrintableTest, EscapesEachOddByteWhereverItStands) {
  for (size_t size = 1; size < 20; ++size) {
    for (size_t at = 0; at < size; ++at) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string text(size, '~');
        text[at] = static_cast<char>(byte);
        ASSERT_EQ(Printable(text).size(), byte >= ' ' && byte <= '~' ? size : size + 3) << byte << " at " << at;
      }
    }
  }
}

TEST(KeysTest, AMistypedKeyOrValueGetsTheRemedy) {
  EXPECT_EQ(FindKey(" Symbol ").value(), KeyNamed("symbol"));
  EXPECT_THAT(std::string(FindKey("symbl").status().message()), HasSubstr("did you mean 'symbol'"));
  EXPECT_THAT(std::string(KeyNamed("mem")->Parse("DRAM").status().message()), HasSubstr("RAM, PMEM"));
  EXPECT_THAT(std::string(KeyNamed("pid")->Parse("x").status().message()), HasSubstr("takes a number"));
  EXPECT_EQ(KeyNamed("mem")->Parse("ram").value(), KeyNamed("mem")->Parse("RAM").value());
}

TEST(KeysTest, EveryChoiceFitsItsField) {
  for (const Key& key : AllKeys()) {
    if (key.kind != Key::Kind::kChoice) continue;
    EXPECT_LE(key.values.size(), Bit(key.field.bits)) << key.name;
  }
}

TEST(LatencyBucketTest, BucketsTileAllValuesWithinAnEighth) {
  for (uint64_t cycles = 0; cycles < 70'000; ++cycles) {
    const uint64_t bucket = LatencyBucket(cycles);
    ASSERT_LE(LatencyBucketStart(bucket), cycles);
    ASSERT_GT(LatencyBucketStart(bucket + 1), cycles);
    ASSERT_LE(cycles - LatencyBucketStart(bucket), cycles / 8);
  }
  EXPECT_LT(LatencyBucket(~uint64_t{0}), LowBits(KeyNamed("latency")->field.bits));
}

TEST(RowTableTest, AgreesWithAMapAtEveryWidth) {
  for (size_t width = 1; width <= 5; ++width) {
    std::mt19937_64 random(width);
    RowTable table(width);
    std::map<std::vector<uint64_t>, uint64_t> expected;
    for (int batch = 0; batch < 40; ++batch) {
      std::vector<uint64_t> keys;
      const std::vector<Measures> measures(random() % 700, Measures::OfSample(1, 1));
      for (size_t row = 0; row < measures.size(); ++row) {
        std::vector<uint64_t> key(width);
        key[random() % width] = random() % 6000 << (random() % 2 * 40);
        ++expected[key];
        keys.insert(keys.end(), key.begin(), key.end());
      }
      table.Add(keys, measures);
    }
    ASSERT_EQ(table.size(), expected.size());
    for (size_t row = 0; row < table.size(); ++row) {
      ASSERT_EQ(table.measures(row).samples, (expected[{table.key(row), table.key(row) + width}]));
    }
  }
}

TEST(QueryTest, MergesBeforeCuttingAndAccountsForEverySample) {
  v1::QueryRequest request = Ask("comm", "comm=a comm=b comm=c");
  request.set_limit(1);
  const v1::Answer answer = Answer(request, {MakeTable("comm,op", {{"a,load", 5}, {"b,load", 4}, {"d,load", 100}}),
                                             MakeTable("op,comm", {{"store,b", 4}, {"load,c", 6}, {"branch,a", 30}})});
  EXPECT_EQ(CountsOf(answer), (Counts{{"b", 8}}));
  EXPECT_EQ(answer.summary().row_count(), 3);
  const v1::Ledger& ledger = answer.summary().ledger();
  EXPECT_EQ(std::tuple(ledger.counted(), ledger.filtered(), ledger.not_memory()), std::tuple(19, 100, 30));
}

TEST(QueryTest, AnOpFilterOrEventsReachBeyondMemory) {
  const Table table = MakeTable("op,event", {{"branch,branch-miss", 3}, {"load,tlb-miss", 2}, {"load,none", 1}});
  EXPECT_EQ(CountsOf(Answer(Ask("op"), {table})), (Counts{{"load", 3}}));
  EXPECT_EQ(CountsOf(Answer(Ask("op", "op=branch"), {table})), (Counts{{"branch", 3}}));
  EXPECT_EQ(CountsOf(Answer(Ask("event"), {table})), (Counts{{"branch-miss", 3}, {"tlb-miss", 2}, {"none", 1}}));
  EXPECT_EQ(CountsOf(Answer(Ask(""), {table})), (Counts{{"", 3}}));
}

TEST(QueryTest, SymbolsThatPrintAlikeShareARow) {
  const Table table = MakeTable("symbol,op", {{"_ZN1AC1Ev,load", 1}, {"_ZN1AC2Ev,load", 2}, {"main,load", 4}});
  EXPECT_EQ(CountsOf(Answer(Ask("symbol"), {table})), (Counts{{"A::A()", 3}, {"main", 4}}));
  v1::QueryRequest mangled = Ask("symbol", "symbol=A::A");
  mangled.set_no_demangle(true);
  EXPECT_EQ(CountsOf(Answer(mangled, {table})), (Counts{{"_ZN1AC1Ev", 1}, {"_ZN1AC2Ev", 2}}));
}

TEST(QueryTest, ALargeAnswerComesInOrderedParts) {
  std::vector<std::pair<std::string, uint64_t>> rows;
  for (int i = 1; i <= 3000; ++i) rows.emplace_back(absl::StrCat(std::string(1000, 'f'), i, ",load"), i);
  Query query = Query::Parse(Ask("symbol")).value();
  Table table = MakeTable("symbol,op", rows);
  query.Add(table);
  std::vector<bool> lasts;
  uint64_t next = 3000;
  const absl::Status status = query.Finish({}, [&](const v1::Answer& part, bool last) {
    EXPECT_EQ(part.has_summary(), lasts.empty());
    EXPECT_LT(part.ByteSizeLong(), 2 << 20);
    for (const v1::Row& row : part.rows()) EXPECT_EQ(row.measures().samples(), next--);
    lasts.push_back(last);
    return absl::OkStatus();
  });
  EXPECT_TRUE(status.ok());
  EXPECT_GT(lasts.size(), 3);
  EXPECT_EQ(std::ranges::find(lasts, true), lasts.end() - 1);
  EXPECT_EQ(next, 0);
}

TEST(QueryTest, RowsRankByTheirEstimatesAndFoldedOnesLast) {
  TableBuilder table(Keys("comm,op"));
  const auto add = [&](Code comm, uint64_t period, int samples) {
    for (int i = 0; i < samples; ++i)
      table.Add(std::array{comm, static_cast<Code>(Op::kLoad)}, Measures::OfSample(period, 10));
  };
  add(table.Intern("many"), 1, 900);
  add(table.Intern("heavy"), 100'000, 2);
  add(kFoldedCode, 1'000'000, 5);
  const v1::Answer answer = Answer(Ask("comm"), {table.Build()});
  std::vector<std::string> order;
  for (const v1::Row& row : answer.rows()) order.push_back(row.values(0));
  EXPECT_THAT(order, ElementsAre("heavy", "many", "other"));
  EXPECT_EQ(answer.summary().folded().samples(), 5);
  // What was folded might have matched, unless another filter rules it out.
  EXPECT_EQ(Answer(Ask("op", "comm=many"), {table.Build()}).summary().folded().samples(), 5);
  EXPECT_EQ(Answer(Ask("op", "comm=many op=store"), {table.Build()}).summary().folded().samples(), 0);
}

TEST(QueryTest, ThinnedRowsAddUpToTheExactTotalAndCostlyOnesStayExact) {
  std::vector<std::pair<std::string, uint64_t>> rows = {{"hot,load", 100'000}};
  for (int i = 0; i < 5000; ++i) rows.emplace_back(absl::StrCat("f", i, ",load"), 1 + i % 4);
  const Table whole = MakeTable("symbol,op", rows);
  TableBuilder thinned(whole.keys);
  thinned.Merge(whole);
  thinned.ThinToFit(4000);
  EXPECT_LE(thinned.StoredBytes(), 4000);
  Query query = Query::Parse(Ask("symbol")).value();
  Table kept = thinned.Build();
  query.Add(kept, whole);
  v1::Answer answer;
  ASSERT_TRUE(query.Finish({}, fixtures::Into(answer)).ok());
  uint64_t samples = 0;
  for (const v1::Row& row : answer.rows()) samples += row.measures().samples();
  EXPECT_EQ(samples, 112'500);
  EXPECT_EQ(CountsOf(answer)["hot"], 100'000);
  EXPECT_FALSE(CountsOf(answer).contains("other"));
  EXPECT_LT(answer.summary().row_samples(), 101'000);
}

TEST(RolesTest, AWindowKeepsAnyCombinationOfKeysButNoAddress) {
  EXPECT_TRUE(CheckKept(Keys("tid,cpu,symbol,latency,data,line,events,mem")).ok());
  for (const char* address : {"ip", "daddr", "phys_daddr", "dcacheline", "addr_to", "local_weight"}) {
    EXPECT_THAT(std::string(CheckKept(Keys(address)).message()), HasSubstr("perf.data"));
  }
}

TEST(ListingTest, HoldsSamplesUntilTheirTimeIsSettled) {
  const auto samples = [](std::vector<Code> times) {
    Table table(Keys("time"));
    table.columns[0] = std::move(times);
    return table;
  };
  Listing listing = Listing::Parse(Ask<v1::SamplesRequest>("time")).value();
  std::vector<std::string> times;
  const auto sink = [&](const v1::Samples& message) {
    for (const v1::Row& row : message.rows()) times.push_back(row.values(0));
    return absl::OkStatus();
  };
  listing.Add(samples({9, 1}));
  EXPECT_TRUE(listing.Release(5, sink).ok());
  listing.Add(samples({7}));
  EXPECT_TRUE(listing.Release(kUnknown, sink).ok());
  EXPECT_THAT(times, ElementsAre("0.000000001", "0.000000007", "0.000000009"));
}

TEST(PrintableTest, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("caf\xC3\xA9 \xE6\x97\xA5\xF0\x9F\x90\xA7"), "caf\xC3\xA9 \xE6\x97\xA5\xF0\x9F\x90\xA7");
  EXPECT_EQ(Printable("\x1B[2J\n\xC2\x9B"), "\\x1b[2J\\x0a\\xc2\\x9b");
  EXPECT_EQ(Printable("cut\xE6\x97"), "cut\\xe6\\x97");
  EXPECT_EQ(Printable("\xC0\xAF\xED\xA0\x80"), "\\xc0\\xaf\\xed\\xa0\\x80");
}

TEST(DemangleTest, ReadsCppAndRustAndGivesUpOnABomb) {
  EXPECT_EQ(Demangle("_ZN6Router4PickERK7Request"), "Router::Pick(Request const&)");
  EXPECT_EQ(Demangle("_ZN4core3ptr13drop_in_place17h0123456789abcdefE"), "core::ptr::drop_in_place");
  EXPECT_EQ(Demangle("_Znot"), "_Znot");
  // Each template argument repeats the last twice.
  std::string bomb = "_Z1fI1AIiiE";
  for (const char last : absl::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXY"))
    absl::StrAppend(&bomb, "S0_IS", std::string(1, last), "_S", std::string(1, last), "_E");
  bomb += "Evv";
  EXPECT_EQ(Demangle(bomb), bomb);
  const std::string endless = "_RNvC1a1bINvC1a1bFGzzzzzzzzz_EuE";  // It binds 62^9 lifetimes.
  EXPECT_EQ(Demangle(endless), endless);
  EXPECT_EQ(Demangle("_RNvC1a1bINvC1a1bFG0_EuE"), "a::b");
  EXPECT_THAT(Demangle("_Z1fI1AIiiES0_IS1_S1_EEvv"), HasSubstr("A<A<int, int>, A<int, int> >"));
}

}  // namespace
}  // namespace memd
