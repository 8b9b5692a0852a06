// MEMD_HOT marks a function whose loops run for every sample.

#pragma once

// On x86 the compiler makes a version for each width of vector, and the loader picks one. Arm and POWER have their
// vectors in the baseline. Only `hot` libraries define MEMD_TUNED, and not under sanitizers, which start too late for
// it.
#if defined(MEMD_TUNED) && defined(__x86_64__) && !defined(__clang__)
#define MEMD_HOT __attribute__((flatten, target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4")))
#else
#define MEMD_HOT
#endif
