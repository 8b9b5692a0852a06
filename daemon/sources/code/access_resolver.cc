#include "daemon/sources/code/access_resolver.h"

namespace memd {
namespace {

// Leaves each sample with its function alone.
class FunctionResolver : public AccessResolver {
 public:
  void ResolveTimerSample(const UserRegisters&, ResolvedSample& sample) override { sample.op = Op::kUnknown; }
  bool ResolveWatchpointHit(const UserRegisters&, uint64_t, uint32_t, ResolvedSample&) override { return false; }
  void OnCodeMapped(uint32_t) override {}
  void ForgetProcess(uint32_t) override {}
  void ForgetThread(uint32_t, uint32_t) override {}
};

}  // namespace

absl::StatusOr<std::unique_ptr<AccessResolver>> AccessResolver::Create(ProcessCode&, SamplePosition, Architecture) {
  return std::make_unique<FunctionResolver>();
}

}  // namespace memd
