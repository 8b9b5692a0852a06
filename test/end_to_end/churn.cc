// Keeps doing what is hardest on a daemon, until it is killed.
//
//   churn faults | threads | mappings | buffers | processes DIRECTORY | cgroups CGROUP

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

void Touch(void* address, size_t bytes, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1) {
  void* const memory = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (memory == MAP_FAILED) std::abort();
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < bytes; at += getpagesize()) static_cast<volatile char*>(memory)[at] = 1;
  munmap(memory, bytes);
}

void InChild(const std::function<void()>& work) {
  if (fork() != 0) return;
  work();
  _exit(0);
}

void AwaitChildren() {
  while (wait(nullptr) > 0) {
  }
}

void Faults(uint64_t /*step*/, const std::string& /*place*/) { Touch(nullptr, size_t{256} << 20); }

void Threads(uint64_t step, const std::string& /*place*/) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 100; ++i) {
    threads.emplace_back([=] {
      prctl(PR_SET_NAME, std::to_string(100 * step + i).c_str());
      Touch(nullptr, 1);
    });
  }
}

// The daemon never hears that they are unmapped, and each child that maps anything needs a copy of them all.
void Mappings(uint64_t step, const std::string& /*place*/) {
  constexpr uint64_t kEach = 2000, kBase = uint64_t{1} << 36, kPlaces = 1 << 20;
  for (uint64_t i = kEach * step; i < kEach * (step + 1); ++i) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a place that has not been used lately.
    void* const address = reinterpret_cast<void*>(kBase + (i % kPlaces << 17));
    const int fd = i % 20 == 0 ? memfd_create(std::to_string(i).c_str(), 0) : -1;
    if (fd >= 0 && ftruncate(fd, 1) != 0) std::abort();
    Touch(address, 1, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd);
    if (fd >= 0) close(fd);
  }
  for (int i = 0; i < 5; ++i) InChild([] { Touch(nullptr, 1); });
  AwaitChildren();
}

// As a program does that frees and allocates large buffers.
void Buffers(uint64_t /*step*/, const std::string& /*place*/) {
  for (int i = 0; i < 10'000; ++i) Touch(nullptr, 1);
}

// Each time from a new binary, which is then deleted.
void Processes(uint64_t step, const std::string& directory) {
  const std::string program = directory + "/brief-" + std::to_string(step);
  std::filesystem::copy_file("/bin/true", program);
  for (int i = 0; i < 20; ++i) InChild([&] { execl(program.c_str(), "brief", nullptr); });
  AwaitChildren();
  std::filesystem::remove(program);
}

void Cgroups(uint64_t step, const std::string& parent) {
  const std::string cgroup = parent + "/churn-" + std::to_string(step) + ".service";
  if (mkdir(cgroup.c_str(), 0755) != 0) std::abort();
  InChild([&] {
    std::ofstream(cgroup + "/cgroup.procs") << getpid();
    execlp("sleep", "sleep", "0.02", nullptr);
  });
  AwaitChildren();
  rmdir(cgroup.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(uint64_t, const std::string&)> kinds = {
      {"faults", Faults},   {"threads", Threads},     {"mappings", Mappings},
      {"buffers", Buffers}, {"processes", Processes}, {"cgroups", Cgroups}};
  const auto kind = kinds.find(argc > 1 ? argv[1] : "");
  if (kind == kinds.end()) return 2;
  // Bursts at full speed, with rests that leave room for the others.
  for (uint64_t step = 0;; ++step) {
    const Clock::time_point start = Clock::now();
    kind->second(step, argc > 2 ? argv[2] : "");
    std::this_thread::sleep_for((Clock::now() - start) * (kind->second == Faults ? 2 : 9));
  }
}
