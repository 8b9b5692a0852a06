#include "decoders/stacks/chain.h"

#include "base/bits.h"

namespace memd::stacks {
namespace {

// A chain has a part for each context, which starts with one of these. No address is as high as the last.
constexpr uint64_t kKernelContext = -uint64_t{128}, kUserContext = -uint64_t{512}, kLowestContext = -uint64_t{4095};
constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr size_t kBranchBytes = 3 * kWordBytes;  // Its source, its target and its flags.

// The part starts with an instruction's own address, and goes on with return addresses.
Bytes PartOf(const RawStack& stack, uint64_t context) {
  ByteReader in(stack.chain, stack.order);
  while (in.ok() && in.U64() != context) {
  }
  const Bytes rest = in.rest();
  size_t size = 0;
  while (!in.rest().empty() && in.U64() < kLowestContext) size += kWordBytes;
  return rest.first(size);
}

void Append(Bytes part, std::endian order, bool with_first, std::vector<uint64_t>& callers) {
  for (size_t at = with_first ? 0 : kWordBytes; at < part.size() && callers.size() < kMaxCallers; at += kWordBytes)
    callers.push_back(Load<uint64_t>(&part[at], order) - (at == 0 ? 0 : 1));
}

}  // namespace

void AppendKernelCallers(const RawStack& stack, std::vector<uint64_t>& callers) {
  Append(PartOf(stack, kKernelContext), stack.order, /*with_first=*/false, callers);
}

void AppendUserCallers(const RawStack& stack, bool from_kernel, std::vector<uint64_t>& callers) {
  const size_t first = callers.size();
  Bytes part = PartOf(stack, kUserContext);
  if (!stack.calls.empty() && !part.empty()) part = part.first(kWordBytes);
  Append(part, stack.order, from_kernel, callers);
  for (size_t at = 0; at < stack.calls.size() && callers.size() < kMaxCallers; at += kBranchBytes)
    callers.push_back(Load<uint64_t>(&stack.calls[at], stack.order));
  // Where a register held no frame pointer, the walk has read any words at all.
  for (size_t i = first; i < callers.size(); ++i) {
    if (callers[i] >= Bit(63)) callers[i] = 0;
  }
}

}  // namespace memd::stacks
