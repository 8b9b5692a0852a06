// What the AVX and AVX-512 instructions do with memory and with general registers. Capstone 4 does not know many of
// those that glibc's string routines use, and takes some stores for loads.

#pragma once

#include <cstdint>

#include "decoders/instructions/x86_encoding.h"

namespace memd::instructions {

struct VectorForm {
  bool is_known = true;
  // Of the memory operand, if the instruction has one.
  uint16_t bytes = 0;
  uint16_t displacement_scale = 1;  // EVEX counts a displacement of one byte in units of this.
  bool is_store = false;
  bool is_masked = false;
  bool has_vector_index = false;  // A gather or scatter, whose addresses lie in a register that samples do not have.
  // Whether it may write a general register or the flags.
  bool has_scalar_result = false;
};

// Whether it has the VEX or EVEX form and works on vectors or masks. The BMI instructions have that form too.
bool IsVectorInstruction(const X86Encoding& encoding);

VectorForm DescribeVectorInstruction(const X86Encoding& encoding);

}  // namespace memd::instructions
