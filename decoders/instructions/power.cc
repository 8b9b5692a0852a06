#include "decoders/instructions/power.h"

#include <algorithm>
#include <span>

#include "decoders/instructions/fields.h"

namespace memd::instructions {
namespace {

// Primary opcodes.
constexpr int kPrefix = 1, kVectorPair = 6, kAddImmediate = 14, kAddShifted = 15, kBranchConditional = 16, kBranch = 18,
              kBranchToRegister = 19, kExtended = 31;
// Extended opcodes of kBranchToRegister.
constexpr int kToLinkRegister = 16, kToCountRegister = 528;
constexpr Word::Pattern kNop = "0110 0000 0000 0000 0000 0000 0000 0000";

enum Trait : uint8_t {
  kStores = 1,
  kUpdates = 2,   // It leaves the address in RA.
  kToVector = 4,  // It loads a floating-point or vector register.
  kReserves = 8,
  kAligns = 16,  // It ignores the low bits of the address.
  kPrefetches = 32,
  kMasks = 64,  // RB holds a length, and is no index.
};

struct Form {
  int opcode;
  uint8_t bytes;
  uint8_t traits = 0;
  // Some opcodes take the low bits of the displacement to choose among several instructions.
  uint8_t choice_bits = 0;
  uint8_t choice = 0;
};

// clang-format off
// By primary opcode. The address is RA plus a displacement.
constexpr Form kDisplaced[] = {
    {32, 4}, {33, 4, kUpdates}, {34, 1}, {35, 1, kUpdates},                                      // lwz, lbz
    {36, 4, kStores}, {37, 4, kStores | kUpdates}, {38, 1, kStores}, {39, 1, kStores | kUpdates},  // stw, stb
    {40, 2}, {41, 2, kUpdates}, {42, 2}, {43, 2, kUpdates}, {44, 2, kStores}, {45, 2, kStores | kUpdates},  // lhz, lha, sth
    {48, 4, kToVector}, {49, 4, kToVector | kUpdates}, {50, 8, kToVector}, {51, 8, kToVector | kUpdates},  // lfs, lfd
    {52, 4, kStores}, {53, 4, kStores | kUpdates}, {54, 8, kStores}, {55, 8, kStores | kUpdates},  // stfs, stfd
    {57, 8, kToVector, 2, 2}, {57, 4, kToVector, 2, 3},                                          // lxsd, lxssp
    {58, 8, 0, 2, 0}, {58, 8, kUpdates, 2, 1}, {58, 4, 0, 2, 2},                                 // ld, lwa
    {61, 8, kStores, 2, 2}, {61, 4, kStores, 2, 3},                                              // stxsd, stxssp
    {61, 16, kToVector, 4, 1}, {61, 16, kToVector, 4, 9}, {61, 16, kStores, 4, 5}, {61, 16, kStores, 4, 13},  // lxv, stxv
    {62, 8, kStores, 2, 0}, {62, 8, kStores | kUpdates, 2, 1}, {62, 16, kStores, 2, 2},          // std, stq
    {kVectorPair, 32, kToVector, 4, 0}, {kVectorPair, 32, kStores, 4, 1}};                       // lxvp, stxvp

// By extended opcode. The address is RA plus RB.
constexpr Form kIndexed[] = {
    {87, 1}, {119, 1, kUpdates}, {279, 2}, {311, 2, kUpdates}, {343, 2}, {375, 2, kUpdates},     // lbzx, lhzx, lhax
    {23, 4}, {55, 4, kUpdates}, {341, 4}, {373, 4, kUpdates}, {21, 8}, {53, 8, kUpdates},        // lwzx, lwax, ldx
    {215, 1, kStores}, {247, 1, kStores | kUpdates}, {407, 2, kStores}, {439, 2, kStores | kUpdates},  // stbx, sthx
    {151, 4, kStores}, {183, 4, kStores | kUpdates}, {149, 8, kStores}, {181, 8, kStores | kUpdates},  // stwx, stdx
    {790, 2}, {534, 4}, {532, 8}, {918, 2, kStores}, {662, 4, kStores}, {660, 8, kStores},       // With bytes reversed.
    {52, 1, kReserves}, {116, 2, kReserves}, {20, 4, kReserves}, {84, 8, kReserves},             // lbarx to ldarx
    {694, 1, kStores | kReserves}, {726, 2, kStores | kReserves},                                // stbcx., sthcx.
    {150, 4, kStores | kReserves}, {214, 8, kStores | kReserves},                                // stwcx., stdcx.
    {535, 4, kToVector}, {567, 4, kToVector | kUpdates}, {599, 8, kToVector}, {631, 8, kToVector | kUpdates},  // lfsx, lfdx
    {663, 4, kStores}, {695, 4, kStores | kUpdates}, {727, 8, kStores}, {759, 8, kStores | kUpdates},  // stfsx, stfdx
    {855, 4, kToVector}, {887, 4, kToVector}, {983, 4, kStores},                                 // lfiwax, lfiwzx, stfiwx
    {103, 16, kToVector | kAligns}, {231, 16, kStores | kAligns},                                // lvx, stvx
    {268, 16, kToVector}, {780, 16, kToVector}, {812, 16, kToVector}, {844, 16, kToVector}, {876, 16, kToVector},  // lxv*x
    {396, 16, kStores}, {908, 16, kStores}, {940, 16, kStores}, {972, 16, kStores}, {1004, 16, kStores},  // stxv*x
    {12, 4, kToVector}, {76, 4, kToVector}, {524, 4, kToVector}, {588, 8, kToVector},            // lxs*x
    {781, 1, kToVector}, {813, 2, kToVector}, {332, 8, kToVector}, {364, 4, kToVector},          // lxsi*zx, lxv*sx
    {909, 1, kStores}, {941, 2, kStores}, {140, 4, kStores}, {652, 4, kStores}, {716, 8, kStores},  // stxs*x
    {269, 16, kToVector | kMasks}, {397, 16, kStores | kMasks},                                  // lxvl, stxvl
    {1014, 0, kStores}, {278, 0, kPrefetches}, {246, 0, kPrefetches}};                           // dcbz, dcbt, dcbtst

// The rarer loads and stores: of several words or strings, of single vector elements, and atomic ones.
constexpr int kOtherPrimary[] = {kPrefix, 46, 47, 56, 57, 61};
constexpr int kOtherExtended[] = {7, 39, 71, 135, 167, 199, 359, 487, 276, 182, 533, 597, 661, 725, 582, 614, 710, 742,
                                  301, 429, 333, 461, 13, 45, 77, 109, 141, 173, 205, 237, 791, 919};
// clang-format on

const Form* FindForm(Word word) {
  const bool is_indexed = word.Field(31, 26) == kExtended;
  const int opcode = is_indexed ? word.Field(10, 1) : word.Field(31, 26);
  for (const Form& form : is_indexed ? std::span<const Form>(kIndexed) : std::span<const Form>(kDisplaced)) {
    if (form.opcode == opcode && word.Field(form.choice_bits - 1, 0) == form.choice) return &form;
  }
  return nullptr;
}

// The BO field of a conditional branch can say to ignore both the condition and the counter.
bool IsAlwaysTaken(Word word) { return word.Has(25) && word.Has(23); }

// It models loads, stores and the addition of constants. Any other instruction hides what came before it.
class Power : public InstructionSet {
 public:
  uint32_t alignment() const override { return Word::kBytes; }
  // Callers in the same module skip the two instructions that set up the TOC pointer.
  uint32_t second_entry() const override { return 2 * Word::kBytes; }

  std::optional<SampledAt> Locate(int reg) const override {
    return reg < kGeneralRegisters ? std::optional(SampledAt{static_cast<uint8_t>(reg)}) : std::nullopt;
  }

  Outline Scan(Bytes code) const override {
    if (code.size() < Word::kBytes) return {};
    const Word word(code);
    const int opcode = word.Field(31, 26), extended = word.Field(10, 1);
    if (opcode == kPrefix) return {static_cast<uint8_t>(code.size() < 2 * Word::kBytes ? 0 : 2 * Word::kBytes)};
    const bool to_register =
        opcode == kBranchToRegister && (extended == kToLinkRegister || extended == kToCountRegister);
    if (opcode != kBranch && opcode != kBranchConditional && !to_register) {
      return {Word::kBytes, word.Is(kNop) ? Flow::kPadding : Flow::kNext};
    }
    const bool links = word.Has(0), is_absolute = word.Has(1);
    if (links) return {Word::kBytes, Flow::kCall};
    if (to_register && !IsAlwaysTaken(word)) return {Word::kBytes};
    if (to_register) return {Word::kBytes, extended == kToLinkRegister ? Flow::kStop : Flow::kIndirectJump};
    if (is_absolute) return {Word::kBytes, Flow::kCall};
    if (opcode == kBranch) return {Word::kBytes, Flow::kJump, word.Signed(25, 2) * Word::kBytes};
    return {Word::kBytes, IsAlwaysTaken(word) ? Flow::kJump : Flow::kConditional, word.Signed(15, 2) * Word::kBytes};
  }

  // GCC puts a table right after its jump, and counts the entries from there.
  std::vector<JumpTable> FindJumpTables(Bytes function, uint64_t address) const override {
    std::vector<JumpTable> tables;
    for (size_t offset = 0; offset < function.size(); offset += Word::kBytes) {
      const uint64_t next = address + offset + Word::kBytes;
      if (Scan(function.subspan(offset)).flow == Flow::kIndirectJump) tables.push_back({.address = next, .base = next});
    }
    return tables;
  }

  Effect Execute(Bytes instruction, Value /*ip*/, MachineState& state) override {
    const Word word(instruction);
    const int opcode = word.Field(31, 26), rt = word.Field(25, 21), ra = word.Field(20, 16);
    const Value base = ra == 0 ? state.Constant(0) : state.Get(ra);
    if (const Form* form = FindForm(word)) {
      const auto has = [&](Trait trait) { return (form->traits & trait) != 0; };
      Value address = base;
      if (opcode != kExtended) address = base + (word.Signed(15, 0) & ~LowBits(form->choice_bits));
      if (opcode == kExtended && !has(kMasks)) address = base + state.Get(word.Field(15, 11));
      if (has(kAligns)) address = address & ~uint64_t{form->bytes - 1U};
      Op op = has(kStores) ? Op::kStore : Op::kLoad;
      if (has(kPrefetches)) op = Op::kPrefetch;
      if (has(kUpdates)) state.Set(ra, address);
      if (op == Op::kLoad && !has(kToVector)) state.Clobber(rt);
      return {.accesses = {{{op, form->bytes, has(kReserves), has(kMasks)}, address}}};
    }
    if (opcode == kAddImmediate || opcode == kAddShifted) {
      state.Set(rt, base + word.Signed(15, 0) * (opcode == kAddShifted ? Bit(16) : 1));
    } else if (opcode != kBranch && opcode != kBranchConditional && !word.Is(kNop)) {
      state.ClobberAll();
    }
    return {.is_understood = opcode == kExtended ? std::ranges::count(kOtherExtended, word.Field(10, 1)) == 0
                                                 : std::ranges::count(kOtherPrimary, opcode) == 0};
  }
};

}  // namespace

std::unique_ptr<InstructionSet> MakePower() { return std::make_unique<Power>(); }

}  // namespace memd::instructions
