// Takes page faults as fast as it can, and prints the nanoseconds that each took. Usage: faulter FAULTS

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <string>

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  constexpr size_t kPages = 256;
  const size_t page_bytes = getpagesize();
  const int64_t faults = std::stoll(argv[1]);
  void* const memory = mmap(nullptr, kPages * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto start = std::chrono::steady_clock::now();
  for (int64_t done = 0; done < faults; done += kPages) {
    for (size_t page = 0; page < kPages; ++page) static_cast<volatile char*>(memory)[page * page_bytes] = 1;
    madvise(memory, kPages * page_bytes, MADV_DONTNEED);
  }
  std::cout << std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() / faults << "\n";
  return 0;
}
