// Machine code, the tables that bound and unwind its functions, and stacks, all of which any user of a host can choose.

#include <linux/perf_event.h>

#include <algorithm>
#include <array>
#include <memory>

#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/code/code_image.h"
#include "daemon/sources/code/fake_code.h"
#include "decoders/instructions/test_code.h"
#include "decoders/stacks/chain.h"
#include "decoders/stacks/eh_frame.h"
#include "decoders/stacks/go_table.h"
#include "decoders/stacks/unwinder.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

constexpr size_t kArchitectures = 3;
enum Place : uint8_t { kMemory, kFunction, kFile, kTables, kPlaces };

// By architecture: a switch, a pointer chase, a push, an atomic and a vector or string instruction.
constexpr char kX86Code[] =
    "488d1520000000 486304b2 4801d0 ffe0 488b00 4885c0 75f8 53 f00fc107 62e1fe286f4602 f3a4 64488b07 3907 7401 90 c3";
constexpr const char* kCode[kArchitectures] = {
    kX86Code, "5f040071 05010010 a5486238 66000010 c588258b a0001fd6 210440f9 e1ffffb5 fd7bbea9 2500e0f8 204042a5",
    "2004804e 04000000 080063e8 00002328 f8ff8240 e1ff21f8 a818a07c ce20037c 2000804e"};

std::string AsFunction(absl::string_view code, CodeImage::Bounds bounds = CodeImage::Bounds::kFrames) {
  return CodeImage{{code.begin(), code.end()}, {{0, code.size()}}, bounds}.Encode();
}

// A common entry of .eh_frame, and at kDescription a function's, with the PLT's expression and a realigned stack.
constexpr char kFrameTables[] =
    "14000000 00000000 01 7a5200 01 78 10 01 1b 0c0708 9001 0000 30000000 1c000000 00000000 40000000 00"
    "41 0e10 8602 0a 41 0f0b 7708 8000 3f 1a 3b 2a 33 24 22 41 0b 41 1006027600 0f03767806 00";
constexpr uint64_t kDescription = 24;
// The start of Go's table.
constexpr char kGoTables[] =
    "f1ffffff 00000108 0100000000000000 0000000000000000 0000000000000000 0000000000000000 0000000000000000"
    "0000000000000000 4800000000000000 5000000000000000 00020450144f0800 00000000 10000000 20000000 00000000"
    "00000000 00000000 00000000 00000000 01000000 00000000 00000000 00000000 00000000 00000000 00000000";

// The input serves as the tables, the stack and the chain at once.
void FuzzStacks(Architecture architecture, absl::string_view input) {
  constexpr uint64_t kCodeBytes = 64;
  const auto read = [&](uint64_t address, std::span<uint8_t> bytes) {
    return address < input.size() ? input.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), address) : 0;
  };
  const std::optional<stacks::GoTable> go = stacks::GoTable::Open(read, 0, 0);
  const auto find_rule = [&](uint64_t address) -> std::optional<stacks::FrameRule> {
    if (address >= kCodeBytes) return std::nullopt;
    const stacks::FrameRule no_table{.kind = stacks::FrameRule::Kind::kFramePointer};
    return go ? go->RuleAt(architecture, read, address).value_or(no_table)
              : stacks::EhFrameRule(architecture, read, kDescription, 0, address);
  };
  const Bytes words = BytesOf(input).first(input.size() / sizeof(uint64_t) * sizeof(uint64_t));
  std::array<uint64_t, 34> registers{};
  for (uint64_t value = 0; value < kCodeBytes; ++value) {
    registers.fill(value);
    const RawStack stack{.chain = words,
                         .registers = {reinterpret_cast<const uint8_t*>(registers.data()), sizeof(registers)},
                         .register_mask = SampledRegisterMask(architecture),
                         .memory = BytesOf(input)};
    std::vector<uint64_t> callers;
    stacks::Unwind(stack, /*from_kernel=*/value % 2 == 0, find_rule, callers);
    Require(std::ranges::all_of(callers, [](uint64_t caller) { return caller < kCodeBytes; }), "callers lie in code");
    stacks::AppendKernelCallers(stack, callers);
    stacks::AppendUserCallers(stack, /*from_kernel=*/value % 2 == 0, callers);
    Require(callers.size() <= kMaxCallers, "a stack's depth is limited");
  }
}

}  // namespace

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (size_t architecture = 0; architecture < kArchitectures; ++architecture) {
    const std::vector<uint8_t> bytes = instructions::FromHex(kCode[architecture]);
    const std::string code(bytes.begin(), bytes.end());
    const auto add = [&](Place place, const std::string& rest) {
      seeds.push_back(Chosen(architecture, Chosen(place, rest)));
    };
    add(kMemory, code + code);
    add(kFunction, code);
    add(kFile, AsFunction(code));
    add(kFile, AsFunction(code, CodeImage::Bounds::kSymbols));
    for (const char* hex : {kFrameTables, kGoTables}) {
      const std::vector<uint8_t> tables = instructions::FromHex(hex);
      add(kTables, std::string(tables.begin(), tables.end()));
    }
  }
  return seeds;
}

void Fuzz(absl::string_view input) {
  const auto architecture = static_cast<Architecture>(Choose(input, kArchitectures));
  const size_t place = Choose(input, kPlaces);
  if (place == kTables) return FuzzStacks(architecture, input);
  FakeCode code;
  if (place == kMemory) {
    code.MapMemory(input);
  } else {
    code.MapFile(place == kFile ? std::string(input) : AsFunction(input));
  }
  const std::unique_ptr<AccessResolver> resolver =
      AccessResolver::Create(code, SamplePosition::kAfter, architecture).value();

  std::array<uint64_t, 33> values{};
  for (size_t i = 0; i < values.size() && i < input.size(); ++i) values[i] = static_cast<uint8_t>(input[i]);
  const UserRegisters registers{PERF_SAMPLE_REGS_ABI_64, values};
  constexpr uint64_t kSamples = 56;
  const uint64_t first = code.mapping.start + (place == kMemory ? 0 : CodeImage::kCodeOffset);
  for (uint64_t ip = first; ip < first + kSamples; ++ip) {
    ResolvedSample sample{.ip = ip}, hit = sample;
    resolver->ResolveTimerSample(registers, sample);
    Require(sample.ip == ip || (sample.ip >= code.mapping.start && sample.ip < code.mapping.end) || place == kFile,
            "the instruction lies in the code");
    Require(sample.address == kUnknown || (IsMemory(sample.op) && sample.op != Op::kUnknown),
            "only an access has an address");
    const bool is_found = resolver->ResolveWatchpointHit(registers, values[0], sizeof(uint64_t), hit);
    Require(is_found ? hit.op == Op::kLoad || hit.op == Op::kStore : hit.ip == ip,
            "a hit is an access, or is left alone");
  }
}

}  // namespace memd::fuzz
