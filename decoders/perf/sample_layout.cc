#include "decoders/perf/sample_layout.h"

#include <algorithm>
#include <utility>

namespace memd::perf {
namespace {

constexpr uint64_t kVariableFields =
    sample::kRead | sample::kCallchain | sample::kRaw | sample::kBranchStack | sample::kRegsUser | sample::kStackUser;

// Whether the last branch records drop each call again when it returns.
bool KeepsCalls(const Attr& attr) {
  constexpr uint64_t kCallStack = Bit(11);
  return attr.Samples(sample::kBranchStack) && (attr.branch_sample_type & kCallStack) != 0;
}

}  // namespace

// The order is the one that the kernel writes, which is not the order of the bits.
SampleLayout::SampleLayout(const Attr& attr)
    : attr_(attr),
      has_variable_middle_(attr.Samples(kVariableFields)),
      has_only_chain_(has_variable_middle_ && !attr.Samples(kVariableFields & ~sample::kCallchain)),
      has_stacks_(attr.Samples(sample::kCallchain | sample::kStackUser) || KeepsCalls(attr)),
      // Any field with a higher bit than kWeightStruct is one that is not known here.
      has_unread_end_(attr.Samples(sample::kAux | ~(2 * sample::kWeightStruct - 1))) {
  int size = 0;
  const auto place = [&](uint64_t field) {
    return attr.Samples(field) ? std::exchange(size, size + int{sizeof(uint64_t)}) : kAbsent;
  };

  const int identifier = place(sample::kIdentifier);
  ip_ = place(sample::kIp);
  task_ = place(sample::kTid);
  time_ = place(sample::kTime);
  address_ = place(sample::kAddr);
  const int id = place(sample::kId);
  id_ = identifier == kAbsent ? id : identifier;
  place(sample::kStreamId);
  cpu_ = place(sample::kCpu);
  period_ = place(sample::kPeriod);
  head_size_ = std::exchange(size, 0);

  weight_ = place(sample::kWeight | sample::kWeightStruct);
  data_src_ = place(sample::kDataSrc);
  place(sample::kTransaction);
  middle_size_ = std::exchange(size, 0);

  physical_ = place(sample::kPhysAddr);
  cgroup_ = place(sample::kCgroup);
  page_size_ = place(sample::kDataPageSize);
  place(sample::kCodePageSize);
  tail_size_ = size;
}

Bytes SampleLayout::ReadVariableMiddle(ByteReader& in, RawStack* stack) const {
  if (attr_.Samples(sample::kRead)) {
    const uint64_t members = (attr_.read_format & read_format::kGroup) != 0 ? in.U64() : 1;
    in.Take(std::popcount(attr_.read_format & (read_format::kTimeEnabled | read_format::kTimeRunning)),
            sizeof(uint64_t));
    const size_t words = 1 + std::popcount(attr_.read_format & (read_format::kId | read_format::kLost));
    in.Take(members, sizeof(uint64_t) * words);
  }
  const Bytes chain = attr_.Samples(sample::kCallchain) ? in.Take(in.U64(), sizeof(uint64_t)) : Bytes();
  const Bytes raw = attr_.Samples(sample::kRaw) ? in.Take(in.U32()) : Bytes();
  Bytes branches;
  if (attr_.Samples(sample::kBranchStack)) {
    const uint64_t count = in.U64();
    if ((attr_.branch_sample_type & branch::kHardwareIndex) != 0) in.U64();
    branches = in.Take(count, 3 * sizeof(uint64_t));  // Each has a source, a target and flags.
    if ((attr_.branch_sample_type & branch::kCounters) != 0) in.Take(count, sizeof(uint64_t));
  }
  constexpr uint64_t k64BitAbi = 2;
  const bool is_64_bit = ByteReader(in).U64() == k64BitAbi;
  const Bytes registers = attr_.Samples(sample::kRegsUser) ? TakeRegisters(in, attr_.regs_user) : Bytes();
  // The stack's size, its bytes, and how many of them are in use.
  Bytes memory = attr_.Samples(sample::kStackUser) ? in.Take(in.U64()) : Bytes();
  if (!memory.empty()) memory = memory.first(std::min<uint64_t>(in.U64(), memory.size()));
  if (stack != nullptr) {
    *stack = {.order = in.order(),
              .chain = chain,
              .calls = KeepsCalls(attr_) ? branches : Bytes(),
              .registers = is_64_bit ? registers : Bytes(),
              .register_mask = attr_.regs_user,
              .memory = memory};
  }
  return raw;
}

RawStack SampleLayout::StackOf(Bytes body, std::endian order) const {
  RawStack stack;
  ByteReader in(body.subspan(head_size_), order);
  ReadVariableMiddle(in, &stack);
  return stack;
}

}  // namespace memd::perf
