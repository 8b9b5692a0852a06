// Spends three quarters of its time in one function and a quarter in another, for as many seconds as it is told.

#include <chrono>
#include <cstdlib>
#include <random>

// Tests look for these names, and GCC renames functions that are local.
// NOLINTBEGIN(misc-use-internal-linkage)
namespace split {

[[gnu::always_inline]] inline void Spin(int turns) {
  for (int i = 0; i < turns; ++i) asm volatile("" ::: "memory");
}

[[gnu::noinline]] void Major(int turns) { Spin(3 * turns); }
[[gnu::noinline]] void Minor(int turns) { Spin(turns); }

}  // namespace split
// NOLINTEND(misc-use-internal-linkage)

int main(int /*argc*/, char** argv) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(std::strtod(argv[1], nullptr));
  std::minstd_rand random;
  while (std::chrono::steady_clock::now() < end) {
    // At a steady length, the loop would fall into step with the sampling timer.
    const int turns = std::uniform_int_distribution(1'000, 10'000)(random);
    split::Major(turns);
    split::Minor(turns);
  }
  return 0;
}
