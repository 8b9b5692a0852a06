// The debug information and code of a profiled program, from which memctl works out types and fields.

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "client/debug/debug_info.h"
#include "test/fixtures/files.h"
#include "test/fixtures/process.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

constexpr const char* kSource = R"(
namespace std { template <class T> struct _List_node { _List_node* next; T value; }; }
struct Base { virtual Base* Next(); long id; };
struct Order : Base { union { int count; char* text; }; unsigned low : 3, high : 9; Order* legs[3]; short rest[]; };
struct Declared { virtual void Defined(); int value; };
std::_List_node<Order*>* g_orders;
Order* Find(Order*);
long Sum(Order* order, Declared* declared, int i) {
  Base local;
  long sum = g_orders->next->value->high + declared->value;
  for (; order != nullptr; order = Find(order)->legs[i]) {
    switch (order->count) {
      case 0: sum += order->rest[i]; break;
      case 1: sum += order->text[i]; break;
      case 2: sum += order->Next()->id; break;
      case 3: sum += local.Next()->id; break;
      case 4: sum *= order->low; break;
    }
  }
  return sum;
})";

// The seeds have their code within this much of the file.
constexpr uint64_t kCodeBytes = 4096;

}  // namespace

std::vector<std::string> Seeds() {
  const fixtures::TempDir directory;
  directory.Write("seed.cc", kSource);
  std::vector<std::string> seeds;
  for (const char* flags : {"-O2 -g", "-O0 -gdwarf-4"}) {
    fixtures::Shell(absl::StrCat("cd ", directory.path(), " && g++ ", flags,
                                 " -shared -fPIC -nostdlib -Wl,--build-id=0xabcdef01,-z,noseparate-code,-z,norelro"
                                 " seed.cc -o seed"));
    seeds.push_back(ReadAll(Open(directory / "seed", O_RDONLY).value()).value());
  }
  return seeds;
}

void Fuzz(absl::string_view input) {
  const fixtures::TempDir directory;
  directory.Write("program", std::string(input));
  DebugInfo info(directory / "program@abcdef01", "");
  if (!info.has_dwarf()) return;
  for (uint64_t offset = 0; offset < kCodeBytes; ++offset) {
    const DataName name = info.AccessOf(offset, Op::kLoad).Name();
    Require(name.field.empty() || !name.type.empty() || info.AccessOf(offset, Op::kLoad).global, "a field has a type");
    info.GlobalAt(offset).Name();
    info.SourceLine(offset);
    info.OwnSourceLine(offset);
  }
  for (const DataType* type : info.StructsNamed("Order")) {
    Require(type->alignment() > 0, "an alignment is positive");
    info.QualifiedName(*type);
  }
}

}  // namespace memd::fuzz
