// SPE traces. The tuned decoder, on any split of the bytes, must agree with the general parser.

#include "test/fixtures/spe_rows.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {

using fixtures::SpeRecord;

std::vector<std::string> Seeds() {
  const std::string load = SpeRecord{.context = 7,
                                     .issue_latency = 2,
                                     .translation_latency = 1,
                                     .address = 0x1000,
                                     .physical = 0x2000,
                                     .source = 8,
                                     .ticks = 5,
                                     .pad_to = 64}
                               .Encode();
  const std::string branch = SpeRecord{.operation = SpeRecord::kBranch, .target = 0x400100}.Encode();
  return {Chosen(0, load + load + load + load), Chosen(1, branch + load + branch + branch + load)};
}

void Fuzz(absl::string_view input) {
  constexpr uint64_t kCores[] = {fixtures::kNeoverseV2, fixtures::kAmpereOne, fixtures::kHiSilicon,
                                 fixtures::kUnlistedCore};
  const size_t choice = Choose(input, 256);
  const uint64_t midr = kCores[choice % std::size(kCores)];
  std::mt19937_64 random(choice);
  const fixtures::SpeRows whole = fixtures::DecodeSpe(input, spe::Decoder::Path::kGeneralOnly, nullptr, midr);
  const fixtures::SpeRows split = fixtures::DecodeSpe(input, spe::Decoder::Path::kTuned, &random, midr);
  Require(split.rows == whole.rows && split.malformed == whole.malformed, "any split decodes alike");
}

}  // namespace memd::fuzz
