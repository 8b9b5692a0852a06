// The Capstone disassembler. Loading its tables takes as long as answering a small query, so the library is loaded only
// when it is first needed.

#pragma once

#include <capstone/capstone.h>

#include <bit>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/byte_reader.h"
#include "decoders/instructions/architecture.h"

namespace memd {

class Capstone {
 public:
  enum class Use : uint8_t {
    kText,      // What it does not know comes out as bytes.
    kOperands,  // Instructions have their `detail`.
  };

  // `order` matters only to POWER.
  static absl::StatusOr<std::unique_ptr<Capstone>> Open(Architecture architecture, Use use,
                                                        std::endian order = std::endian::little);
  Capstone(const Capstone&) = delete;
  Capstone& operator=(const Capstone&) = delete;
  ~Capstone();

  // The instruction that `code` starts with, valid until the next call; or null.
  const cs_insn* Decode(Bytes code, uint64_t address);

 private:
  struct Library;

  Capstone(const Library& library, csh handle);

  const Library& library_;
  csh handle_;
  cs_insn* instruction_;
};

}  // namespace memd
