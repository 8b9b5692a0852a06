#include "test/fuzz/fuzzer.h"

#include <sys/mman.h>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "test/fixtures/files.h"

namespace memd::fuzz {

Fd FileWith(absl::string_view bytes) {
  Fd file(memfd_create("input", MFD_CLOEXEC));
  Require(WriteAll(file, bytes).ok(), "the input can be written");
  return file;
}

}  // namespace memd::fuzz

// If the last argument is a directory, it is the corpus and gets the seeds.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const std::string corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  for (int index = 0; const std::string& seed : memd::fuzz::Seeds())
    memd::fixtures::WriteFile(absl::StrCat(corpus, "/seed-", index++), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  memd::fuzz::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
