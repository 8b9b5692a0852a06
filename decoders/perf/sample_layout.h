// Where the fields of a sample record lie, for any sample_type.

#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "base/bits.h"
#include "base/byte_reader.h"
#include "decoders/perf/attr.h"
#include "decoders/raw_stack.h"
#include "decoders/sample_batch.h"

namespace memd::perf {

// The fields of one sample. Each is kUnknown, or empty, if the event does not record it.
struct SampleFields {
  uint64_t ip;
  uint64_t pid;
  uint64_t tid;
  uint64_t time_ns;
  uint64_t address;
  uint64_t cpu;
  uint64_t period;
  uint64_t weight;
  uint64_t data_src;
  uint64_t physical;
  uint64_t cgroup;
  uint64_t page_bytes;
  Bytes raw;
  Bytes registers;  // At the interrupt.
};

// A sample is three runs of fixed-size fields, with variable-size ones between them.
class SampleLayout {
 public:
  explicit SampleLayout(const Attr& attr);

  // Returns false if `body` is shorter or longer than what it claims to hold.
  bool Read(Bytes body, std::endian order, SampleFields& fields) const {
    ByteReader in(body, order);
    const Bytes head = in.Take(head_size_);
    fields.raw = {};
    if (has_only_chain_) {
      in.Take(in.U64(), sizeof(uint64_t));
    } else if (has_variable_middle_) {
      ByteReader copy = in;  // So that `in` can stay in registers.
      fields.raw = ReadVariableMiddle(copy, nullptr);
      in = copy;
    }
    const Bytes middle = in.Take(middle_size_);
    fields.registers = attr_.Samples(sample::kRegsIntr) ? TakeRegisters(in, attr_.regs_intr) : Bytes();
    const Bytes tail = in.Take(tail_size_);
    if (!in.ok() || (!in.rest().empty() && !has_unread_end_)) return false;

    const auto word = [order](Bytes run, int offset) {
      return offset == kAbsent ? kUnknown : Load<uint64_t>(&run[offset], order);
    };
    // Sign extension turns the kernel's -1 into kUnknown.
    const auto half = [order](Bytes run, int offset, int index) {
      return offset == kAbsent ? kUnknown
                               : static_cast<uint64_t>(std::bit_cast<int32_t>(
                                     Load<uint32_t>(&run[offset + sizeof(uint32_t) * index], order)));
    };
    fields.ip = word(head, ip_);
    fields.pid = half(head, task_, 0);
    fields.tid = half(head, task_, 1);
    fields.time_ns = word(head, time_);
    fields.address = word(head, address_);
    fields.cpu = half(head, cpu_, 0);
    fields.period = word(head, period_);
    fields.weight = word(middle, weight_);
    fields.data_src = word(middle, data_src_);
    fields.physical = word(tail, physical_);
    fields.cgroup = word(tail, cgroup_);
    fields.page_bytes = word(tail, page_size_);
    return true;
  }

  // Whether samples have a call chain, last branch records that are a call stack, or a copy of the stack.
  bool has_stacks() const { return has_stacks_; }
  // Of a sample that Read() has accepted.
  RawStack StackOf(Bytes body, std::endian order) const;

  // The interrupt register with this index in the attribute's mask, or kUnknown.
  uint64_t Register(const SampleFields& fields, int index, std::endian order) const {
    if (fields.registers.empty() || (attr_.regs_intr & Bit(index)) == 0) return kUnknown;
    const size_t position = std::popcount(attr_.regs_intr & LowBits(index));
    return Load<uint64_t>(&fields.registers[sizeof(uint64_t) * position], order);
  }

  // Where the event's id lies in a sample's body, if it is there.
  std::optional<size_t> id_offset() const { return id_ == kAbsent ? std::nullopt : std::optional<size_t>(id_); }

 private:
  static constexpr int kAbsent = -1;

  static Bytes TakeRegisters(ByteReader& in, uint64_t mask) {
    const bool present = in.U64() != 0;
    return in.Take(present ? std::popcount(mask) : 0, sizeof(uint64_t));
  }
  // Returns the raw field, and fills `stack` unless that is null.
  Bytes ReadVariableMiddle(ByteReader& in, RawStack* stack) const;

  Attr attr_;
  bool has_variable_middle_;
  bool has_only_chain_;  // In that middle.
  bool has_stacks_;
  bool has_unread_end_;  // A piece of trace, or fields of later kernels.
  size_t head_size_, middle_size_, tail_size_;
  // Offsets within their run.
  int id_, ip_, task_, time_, address_, cpu_, period_, weight_, data_src_, physical_, cgroup_, page_size_;
};

}  // namespace memd::perf
