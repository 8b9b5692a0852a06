#include "decoders/perf/ring.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "test/fixtures/perf_records.h"

namespace memd::perf {
namespace {

// The kernel's side, with records that each hold their own number, as often as that number says.
struct Writer {
  explicit Writer(uint64_t start) : head(start), tail(start) {}

  bool TryWrite(uint64_t number) {
    fixtures::ByteWriter body;
    for (uint64_t i = 0; i <= number % 7; ++i) body.U64(number);
    const std::string record = fixtures::RecordWriter({}).Frame(RecordType::kSample, 0, body.bytes());
    uint64_t position = head;
    if (position - std::atomic_ref(tail).load(std::memory_order_acquire) + record.size() > data.size()) return false;
    for (const char byte : record) data[position++ % data.size()] = byte;
    std::atomic_ref(head).store(position, std::memory_order_release);
    return true;
  }

  uint64_t head;
  uint64_t tail;
  std::array<uint8_t, 256> data{};
};

void ExpectNext(Ring& ring, uint64_t& next) {
  for (Bytes run : ring.TakeRecords()) {
    while (const std::optional<Record> record = TakeRecord(run, std::endian::little)) {
      ASSERT_EQ(record->body.size(), 8 * (next % 7 + 1));
      ASSERT_EQ(Load<uint64_t>(record->body.last(8).data(), std::endian::little), next++);
    }
    ASSERT_TRUE(run.empty());
  }
}

TEST(RingTest, RecordsWrapWholeAndPositionsOverflow) {
  for (const uint64_t start : {uint64_t{0}, Bit(32) - 512, -uint64_t{512}}) {
    Writer writer(start);
    Ring ring(writer.head, writer.tail, writer.data);
    uint64_t next = 0;
    for (uint64_t written = 0; written < 200; ring.Release()) {
      while (writer.TryWrite(written)) ++written;
      EXPECT_TRUE(ring.IsNearlyFull());
      ExpectNext(ring, next);
      ASSERT_EQ(next, written);
    }
    EXPECT_FALSE(ring.IsNearlyFull());
  }
}

TEST(RingTest, BytesStayInPlaceUntilReleased) {
  Writer writer(0);
  Ring ring(writer.head, writer.tail, writer.data);
  while (writer.TryWrite(6)) {
  }
  EXPECT_EQ(ring.Take().size(), 256);
  EXPECT_FALSE(writer.TryWrite(6));
  EXPECT_EQ(ring.Take().size(), 0);
  ring.Release();
  EXPECT_TRUE(writer.TryWrite(6));
}

TEST(RingTest, KeepsUpWithAnotherThread) {
  constexpr uint64_t kRecords = 5000;
  Writer writer(0);
  Ring ring(writer.head, writer.tail, writer.data);
  const std::jthread kernel([&](const std::stop_token& stop) {
    for (uint64_t number = 0; number < kRecords && !stop.stop_requested(); std::this_thread::yield()) {
      while (number < kRecords && writer.TryWrite(number)) ++number;
    }
  });
  for (uint64_t next = 0; next < kRecords && !HasFailure(); std::this_thread::yield()) {
    ExpectNext(ring, next);
    ring.Release();
  }
}

TEST(ControlPageTest, GivesATimeConversionOnlyIfTheKernelOffersOne) {
  ControlPage page{};
  page.time_multiplier = 3;
  page.time_zero = 100;
  EXPECT_FALSE(ReadTimeConversion(page));
  page.capabilities = ControlPage::kHasTimeZero;
  EXPECT_EQ(ReadTimeConversion(page).value().Nanoseconds(5), 115);
}

}  // namespace
}  // namespace memd::perf
