#include "decoders/instructions/path.h"

namespace memd::instructions {

Path::Path(InstructionSet& set, const CodeRegion& region, std::span<const uint32_t> offsets, uint32_t end,
           uint32_t sample_offset) {
  effects.reserve(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    const int64_t offset = offsets[i];
    const Outline outline = region.OutlineAt(offsets[i]);
    const Value ip = state.Get(kSampleIp) + (offset - sample_offset);
    const Effect& effect = effects.emplace_back(set.Execute(region.InstructionAt(offsets[i]), ip, state));
    const int64_t next = offset + outline.bytes, target = offset + outline.distance;
    if (outline.flow != Flow::kConditional || target == next) continue;
    const Value is_taken = effect.is_taken ? *effect.is_taken : state.Unknown();
    const bool takes_it = target == (i + 1 < offsets.size() ? offsets[i + 1] : end);
    branches.push_back(takes_it ? Branch{is_taken, next} : Branch{Not(is_taken), target});
  }
}

}  // namespace memd::instructions
