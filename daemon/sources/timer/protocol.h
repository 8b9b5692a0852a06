// The messages between a live source and its resolver. Neither side trusts the other's.

#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <type_traits>

#include "decoders/resolved_sample.h"
#include "decoders/topology.h"

namespace memd {

// A Feedback::SuspectLine.
struct LineToWatch {
  uint32_t pid = 0;
  uint32_t is_shared = 0;
  uint64_t address = 0;
  double cores = 0;
};

// All that the resolver is to do from now on.
struct ResolverRequest {
  static constexpr size_t kMaxLines = 64;
  enum Flag : uint32_t {
    kCollect = 1,      // It replies, with all the samples that it has.
    kFixedPeriod = 2,  // Otherwise it varies the period a little, and lengthens it on idle CPUs.
    kPhysical = 4,     // It looks up physical addresses.
    kStacks = 8,       // It finds each sample's callers.
    // In place of the CPU clock it samples page faults, about once in each period at most.
    kFaults = 16,
  };

  uint64_t period_ns = 0;   // With 0 it closes all its events.
  uint64_t ring_bytes = 0;  // For each CPU.
  double watch_cores = 0;   // The CPU time that it may spend on watchpoints, per second.
  uint32_t flags = 0;
  uint32_t line_count = 0;
  std::array<LineToWatch, kMaxLines> lines = {};
  std::bitset<kMaxCpus> cpus = {};
};

struct ResolverState {
  enum Lack : uint32_t {
    kNoDecoder = 1,      // Capstone did not load.
    kNoPosition = 2,     // It could not measure which instruction a sample means.
    kNoWatchpoints = 4,  // There are none, or too few to leave half of them.
    kSlotsTaken = 8,     // A thread's were all in use, or it could not be watched.
    kUnconfined = 16,    // seccomp failed.
    kNoPhysical = 32,    // pagemap hides page frames.
    kNoRingMemory = 64,  // `error` is from mapping a ring.
  };

  uint32_t sampled_cpus = 0;
  int32_t error = 0;  // Why the first CPU that is not sampled is not, as an errno.
  uint32_t lacks = 0;
  // Since the last reply.
  uint32_t throttles = 0;
  uint64_t lost = 0;
};

// One request gets as many of these as its samples need.
struct ResolverReply {
  static constexpr size_t kMaxSamples = 128;
  static constexpr size_t kMaxAllCallers = 2048;

  uint32_t is_last = 0;  // Only then is `state` set.
  uint32_t sample_count = 0;
  ResolverState state = {};
  std::array<ResolvedSample, kMaxSamples> samples = {};
  std::array<uint64_t, kMaxAllCallers> callers = {};  // Each lies in code.
};
// Padding would carry whatever the resolver's stack held before, such as registers.
static_assert(std::has_unique_object_representations_v<ResolverReply>);

}  // namespace memd
