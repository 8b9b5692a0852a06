#include "decoders/instructions/arm64_memory.h"

#include <optional>

namespace memd::instructions {
namespace {

// Fields and classes have the names that they have in the index by encoding of Arm's architecture manual.
class Execution {
 public:
  Execution(Word word, Value ip, MachineState& state)
      : word_(word),
        ip_(ip),
        state_(state),
        size_(word.Field(31, 30)),
        is_vector_(word.Has(26)),
        rt_(word.Field(4, 0)),
        rn_(word.Field(9, 5)),
        rt2_(word.Field(14, 10)),
        rs_(word.Field(20, 16)),
        base_(state.Get(rn_)) {}

  Effect Run() {
    if (word_.Is("1xx0 010")) {
      Sve();
    } else if (word_.Is("xx00 1000")) {
      ExclusiveOrOrdered();
    } else if (word_.Is("0x00 110")) {
      VectorStructures();
    } else if (word_.Is("xx01 1x00")) {
      Literal();
    } else if (word_.Is("xx01 1001 xx0x xxxx xxxx 00")) {  // ldapur, stlur
      Single(base_ + word_.Signed(20, 12));
    } else if (word_.Is("xx10 1")) {
      Pair();
    } else if (word_.Is("xx11 1x01")) {  // Unsigned immediate.
      Single(base_ + (word_.Field(21, 10) << SingleScale()));
    } else if (word_.Is("xx11 1x00 xx0")) {
      SignedImmediate();
    } else if (word_.Is("xx11 1x00 xx1x xxxx xxxx 10")) {
      RegisterOffset();
    } else if (word_.Is("xx11 1000 xx1x xxxx xxxx 00")) {
      Atomic();
    }
    if (effect_.accesses.empty()) {
      effect_.is_understood = false;
      state_.ClobberAll();
    }
    return effect_;
  }

 private:
  void Note(Op op, int bytes, Value address, bool is_locked = false) {
    effect_.accesses.push_back({{.op = op, .bytes = static_cast<uint16_t>(bytes), .is_locked = is_locked}, address});
  }
  Value Read(int reg) { return reg == kArm64Register31 ? state_.Constant(0) : state_.Get(reg); }
  void Write(int reg, Value value) {
    if (reg != kArm64Register31) state_.Set(reg, value);
  }
  void Clobber(int reg) { Write(reg, state_.Unknown()); }

  // A vector of 16 bytes has a size of 0, and the top bit of `opc` set.
  int SingleScale() const { return is_vector_ && word_.Has(23) ? 4 : size_; }

  void Single(Value address) {
    const int opc = word_.Field(23, 22), bytes = 1 << SingleScale();
    if (is_vector_) return Note(word_.Has(22) ? Op::kLoad : Op::kStore, bytes, address);
    if (opc == 0) {
      Note(Op::kStore, bytes, address);
      effect_.accesses[0].stored = {Read(rt_)};
      return;
    }
    if (opc == 2 && bytes == 8) return Note(Op::kPrefetch, 0, address);
    Note(Op::kLoad, bytes, address);
    // An `opc` of 2 extends the sign to 8 bytes, and 3 to 4.
    const Value loaded = state_.Load(address, bytes);
    Write(rt_, opc == 1 ? loaded : ZeroExtend(SignExtend(loaded, bytes), opc == 2 ? 8 : 4));
  }

  void SignedImmediate() {
    const bool writes_back = word_.Has(10), is_post_indexed = word_.Field(11, 10) == 1;
    const Value moved = base_ + word_.Signed(20, 12);
    if (writes_back) state_.Set(rn_, moved);
    Single(is_post_indexed ? base_ : moved);
  }

  void RegisterOffset() {
    const bool is_signed = word_.Has(15), is_shifted = word_.Has(12);
    const int index_bytes = word_.Has(13) ? 8 : 4;
    const Value index = is_signed ? SignExtend(Read(rs_), index_bytes) : ZeroExtend(Read(rs_), index_bytes);
    Single(base_ + (index << (is_shifted ? SingleScale() : 0)));
    constexpr int kRangePrefetch = 0b11000;  // In place of Rt. Rm then describes the range, and is no index.
    MemoryAccess& access = effect_.accesses[0];
    if (access.kind.op == Op::kPrefetch && rt_ >= kRangePrefetch) access.address = base_;
  }

  void Literal() {
    const bool is_prefetch = !is_vector_ && size_ == 3, is_signed_word = !is_vector_ && size_ == 2;
    const Value address = ip_ + word_.Signed(23, 5) * Word::kBytes;
    if (is_prefetch) return Note(Op::kPrefetch, 0, address);
    Note(Op::kLoad, is_signed_word ? 4 : 4 << size_, address);
    if (!is_vector_) Clobber(rt_);
  }

  void Pair() {
    const bool is_load = word_.Has(22), writes_back = word_.Has(23), is_post_indexed = word_.Field(24, 23) == 1;
    if (size_ == 3 || (!is_vector_ && size_ == 1 && !is_load)) return;  // stgp, which also stores a tag.
    const int bytes = 4 << (is_vector_ ? size_ : size_ / 2);
    const Value moved = base_ + word_.Signed(21, 15) * bytes;
    const Value address = is_post_indexed ? base_ : moved;
    Note(is_load ? Op::kLoad : Op::kStore, 2 * bytes, address);
    if (!is_load && !is_vector_) effect_.accesses[0].stored = {Read(rt_), Read(rt2_)};
    if (writes_back) state_.Set(rn_, moved);
    if (!is_load || is_vector_) return;
    const auto load = [&](Value from) {
      const Value loaded = state_.Load(from, bytes);
      return size_ == 1 ? SignExtend(loaded, bytes) : loaded;  // ldpsw
    };
    Write(rt_, load(address));
    Write(rt2_, load(address + bytes));
  }

  // The load of an exclusive pair is a locked load, and its store a locked store.
  void ExclusiveOrOrdered() {
    const bool is_ordered = word_.Has(23), is_load = word_.Has(22), o1 = word_.Has(21);
    const bool is_pair = o1 && !is_ordered;
    const int bytes = is_pair ? 8 << (size_ % 2) : 1 << size_;
    if (o1 && (is_ordered || size_ < 2)) {  // cas, casp
      Note(Op::kLoad, bytes, base_, true);
      Clobber(rs_);
      if (is_pair) Clobber(rs_ | 1);
      return;
    }
    Note(is_load ? Op::kLoad : Op::kStore, bytes, base_, !is_ordered);
    if (is_load) Write(rt_, is_pair ? state_.Unknown() : state_.Load(base_, bytes));
    if (is_load && is_pair) Clobber(rt2_);
    if (!is_load && !is_ordered) Clobber(rs_);
  }

  // ldadd and its kin are operations 0 to 7.
  void Atomic() {
    constexpr int kSwap = 8, kLoadAcquire = 12;
    const int operation = word_.Field(15, 12);
    if (operation > kSwap && operation != kLoadAcquire) return;
    Note(Op::kLoad, 1 << size_, base_, operation != kLoadAcquire);
    Write(rt_, state_.Load(base_, 1 << size_));
  }

  // ld1 to ld4 and st1 to st4.
  void VectorStructures() {
    int bytes = 0;
    if (word_.Has(24)) {  // One lane of each register, or one element for all lanes.
      constexpr int kAllLanes = 3;
      int scale = word_.Field(15, 14);
      if (scale == kAllLanes) {
        scale = word_.Field(11, 10);
      } else if (scale == 2 && word_.Has(10)) {
        scale = 3;
      }
      bytes = (word_.Field(13, 13) * 2 + word_.Field(21, 21) + 1) << scale;
    } else {
      constexpr int kRegistersByOpcode[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
      bytes = kRegistersByOpcode[word_.Field(15, 12)] * (word_.Has(30) ? 16 : 8);
    }
    if (bytes == 0) return;
    Note(word_.Has(22) ? Op::kLoad : Op::kStore, bytes, base_);
    if (word_.Has(23)) state_.Set(rn_, rs_ == kArm64Register31 ? base_ + bytes : base_ + state_.Get(rs_));
  }

  // A sample tells neither the length of a vector nor the predicate. So the size is unknown, and so is an address that
  // counts in vectors or comes from one.
  void Sve() {
    const bool is_store = word_.Is("111");
    std::optional<int> index_shift;
    if (word_.Is("1010 010x xxxx xxxx 01")) {  // ld1 and ldff1, scalar plus scalar.
      // `dtype` gives the size of an element in memory. The loads that extend the sign count it downwards.
      const int high = word_.Field(24, 23), low = word_.Field(22, 21);
      index_shift = high <= low ? high : 3 - high;
    } else if (word_.Is("1110 010x xxxx xxxx 010") && !word_.Is("1110 0101 10")) {  // st1, scalar plus scalar.
      index_shift = word_.Field(24, 23);
    }
    Value address = state_.Unknown();
    if (index_shift) address = base_ + (Read(rs_) << *index_shift);
    // Scalar plus an immediate of 0.
    if (word_.Is("1010 010x xxxx 0000 101") || word_.Is("1x10 010x xxxx 0000 111")) address = base_;
    Note(is_store ? Op::kStore : Op::kLoad, 0, address);
  }

  const Word word_;
  const Value ip_;
  MachineState& state_;
  const int size_;
  const bool is_vector_;
  const int rt_, rn_, rt2_, rs_;  // Rm lies where Rs does.
  const Value base_;
  Effect effect_;
};

}  // namespace

bool IsArm64MemoryInstruction(Word word) { return word.Is("xxxx 1x0") || word.Is("1xx0 010"); }

Effect ExecuteArm64Memory(Word word, Value ip, MachineState& state) { return Execution(word, ip, state).Run(); }

}  // namespace memd::instructions
