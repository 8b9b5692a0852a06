#include "decoders/perf/attr.h"

namespace memd::perf {
namespace {

// The flags are C bit-fields, which a big-endian compiler allocates from the top bit down.
uint64_t ReverseBits(uint64_t word) {
  uint64_t reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | ((word >> bit) & 1);
  return reversed;
}

}  // namespace

Attr ParseAttr(Bytes bytes, std::endian order) {
  ByteReader in(bytes, order);
  Attr attr;
  attr.type = in.U32();
  attr.size = in.U32();
  attr.config = in.U64();
  attr.period = in.U64();
  attr.sample_type = in.U64();
  attr.read_format = in.U64();
  attr.flags = order == std::endian::big ? ReverseBits(in.U64()) : in.U64();
  attr.wakeup_bytes = in.U32();
  attr.breakpoint_type = in.U32();
  attr.config1 = in.U64();
  attr.config2 = in.U64();
  attr.branch_sample_type = in.U64();
  attr.regs_user = in.U64();
  attr.stack_user_bytes = in.U32();
  attr.clock_id = static_cast<int32_t>(in.U32());
  attr.regs_intr = in.U64();
  return attr;
}

}  // namespace memd::perf
