#include "base/short_name.h"

#include <gtest/gtest.h>

#include <random>
#include <utility>

namespace memd {
namespace {

TEST(ShortNameTest, KeepsWhatTellsFunctionsApart) {
  const std::pair<const char*, const char*> cases[] = {
      {"(anonymous namespace)::Bump(int (*)(int)) const", "Bump"},
      {"unsigned long a::Step<std::pair<int, int> >(int)", "a::Step<std::pair<int, int> >"},
      {"void std::vector<std::__cxx11::basic_string<char>, std::allocator<std::__cxx11::basic_string<char> > >::"
       "_M_realloc_insert<int>(int&&)",
       "std::vector<...>::_M_realloc_insert<int>"},
      {"Name[abi:cxx11]() const &", "Name"},
      {"Parse(char const*) [clone .isra.0] [clone .cold]", "Parse.isra.0.cold"},
      {"operator new(unsigned long)", "operator new"},
      {"bool operator< <int>(int, int)", "operator< <int>"},
      {"Ptr::operator->() const", "Ptr::operator->"},
      {"Id::operator unsigned long() const", "Id::operator unsigned long"},
      {"Pool::Run(std::function<void ()> const&, int) const::{lambda(std::string const&, int)#2}::operator()(int) "
       "const",
       "Pool::Run(...)::{lambda(...)#2}::operator()"},
      {"cooperator(int)", "cooperator"}};
  for (const auto& [symbol, name] : cases) EXPECT_EQ(ShortName(symbol), name);
}

TEST(ShortNameTest, LeavesOtherNamesAlone) {
  for (const char* name : {"", "memset", "[kernel]", "libc.so.6 (deleted)", "main.(*Server).Handle",
                           "<alloc::vec::Vec<T> as core::ops::drop::Drop>::drop", "Run()::{lambda()#1}", "f(", "a<"})
    EXPECT_EQ(ShortName(name), name);
}

TEST(ShortNameTest, SurvivesMalformedNames) {
  const char* const pieces[] = {"<", ">", "(", ")", "{lambda(", "}", "operator", " ", "-", "name", " const::"};
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    std::string symbol;
    for (size_t count = random() % 24; count > 0; --count) symbol += pieces[random() % std::size(pieces)];
    // A lambda can gain the three dots, if its brackets are empty.
    ASSERT_LE(ShortName(symbol).size(), symbol.size() + symbol.size() / 8) << symbol;
  }
}

}  // namespace
}  // namespace memd
