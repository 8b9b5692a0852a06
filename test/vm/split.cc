// Spends three quarters of its time in one function and a quarter in another, for as many seconds as it is told.

#include <chrono>
#include <cstdlib>

// Tests look for these names, and GCC renames functions that are local.
// NOLINTBEGIN(misc-use-internal-linkage)
namespace split {

[[gnu::always_inline]] inline void Spin(int turns) {
  for (int i = 0; i < turns; ++i) asm volatile("" ::: "memory");
}

// Neither is a multiple of the sampling timer's period.
[[gnu::noinline]] void Major() { Spin(3 * 10'007); }
[[gnu::noinline]] void Minor() { Spin(10'007); }

}  // namespace split
// NOLINTEND(misc-use-internal-linkage)

int main(int /*argc*/, char** argv) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(std::strtod(argv[1], nullptr));
  while (std::chrono::steady_clock::now() < end) {
    split::Major();
    split::Minor();
  }
  return 0;
}
