// Machine code and the tables that bound its functions, which any user of a host can choose.

#include <linux/perf_event.h>

#include <array>
#include <memory>

#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/code/code_image.h"
#include "daemon/sources/code/fake_code.h"
#include "decoders/instructions/test_code.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

constexpr size_t kArchitectures = 3;
enum Place : uint8_t { kMemory, kFunction, kFile, kPlaces };

// By architecture: a switch, a pointer chase, a push, an atomic and a vector or string instruction.
constexpr char kX86Code[] =
    "488d1520000000 486304b2 4801d0 ffe0 488b00 4885c0 75f8 53 f00fc107 62e1fe286f4602 f3a4 64488b07 3907 7401 90 c3";
constexpr const char* kCode[kArchitectures] = {
    kX86Code, "5f040071 05010010 a5486238 66000010 c588258b a0001fd6 210440f9 e1ffffb5 fd7bbea9 2500e0f8 204042a5",
    "2004804e 04000000 080063e8 00002328 f8ff8240 e1ff21f8 a818a07c ce20037c 2000804e"};

std::string AsFunction(absl::string_view code, CodeImage::Bounds bounds = CodeImage::Bounds::kFrames) {
  return CodeImage{{code.begin(), code.end()}, {{0, code.size()}}, bounds}.Encode();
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
  }
  return seeds;
}

void Fuzz(absl::string_view input) {
  const auto architecture = static_cast<Architecture>(Choose(input, kArchitectures));
  const size_t place = Choose(input, kPlaces);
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
