#include <clocale>
#include <cstdio>

#include "absl/synchronization/mutex.h"
#include "client/app/cli.h"
#include "client/heap.h"

int main(int argc, char** argv) {
  memd::StartHeapOnHugePages();
  std::setlocale(LC_CTYPE, "");
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // Debian's Abseil has it on, at great cost.
  memd::Console console(stdout, stderr);
  return memd::RunMemctl(argc, argv, console);
}
