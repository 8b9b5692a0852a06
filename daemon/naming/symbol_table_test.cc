#include "daemon/naming/symbol_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

// Real tables are like this: dense clusters that lie far apart, and many names for some addresses.
TEST(SymbolTableTest, FindsEverySymbolWhateverOrderTheyCameIn) {
  constexpr uint64_t kBytes = 16, kAliases = 60;
  std::vector<uint64_t> addresses;
  for (const uint64_t cluster : {uint64_t{0x1000}, uint64_t{1} << 32, ~uint64_t{0} << 24}) {
    for (uint64_t i = 0; i < 5000; ++i) addresses.push_back(cluster + i * kBytes + i * i / 64);
  }
  for (const bool is_shuffled : {false, true}) {
    if (is_shuffled) std::ranges::shuffle(addresses, std::mt19937(1));
    SymbolTable::Builder builder(~size_t{0});
    builder.AddSegment({0, 0, ~uint64_t{0}, ~uint64_t{0}});
    const auto add = [&](uint64_t address, const std::string& name, SymbolTable::Binding binding) {
      const uint32_t offset = builder.names_end();
      ASSERT_TRUE(builder.AddNames({name.c_str(), name.size() + 1}));
      ASSERT_TRUE(builder.AddSymbol(address, kBytes, offset, binding));
    };
    for (const uint64_t address : addresses) add(address, absl::StrCat("f", address), SymbolTable::Binding::kGlobal);
    for (uint64_t i = 0; i < kAliases; ++i) add(addresses[7], "alias", SymbolTable::Binding::kWeak);
    const SymbolTable table = std::move(builder).Build();
    for (const uint64_t address : addresses)
      ASSERT_EQ(table.Find(address + kBytes - 1).name, absl::StrCat("f", address));
    EXPECT_EQ(table.Find(0x800).name, "");
  }
}

}  // namespace
}  // namespace memd
