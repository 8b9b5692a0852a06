// Runs memctl within a test's own process.

#pragma once

#include <gmock/gmock.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/app/cli.h"
#include "test/fixtures/files.h"

namespace memd {

class MemctlFixture : public ::testing::Test {
 protected:
  // Returns the exit status. FILE stands for the recording.
  int Run(const std::string& command_line) {
    const std::vector<std::string> words = absl::StrSplit("memctl " + command_line, ' ', absl::SkipEmpty());
    std::vector<const char*> arguments;
    for (const std::string& word : words) arguments.push_back(word == "FILE" ? path_.c_str() : word.c_str());
    std::array<char*, 2> texts{};
    std::array<size_t, 2> sizes{};
    const std::array<std::FILE*, 2> files = {open_memstream(texts.data(), sizes.data()),
                                             open_memstream(&texts[1], &sizes[1])};
    Console console(files[0], files[1]);
    const int status = RunMemctl(static_cast<int>(arguments.size()), arguments.data(), console);
    for (const size_t i : {0, 1}) {
      std::fclose(files[i]);
      (i == 0 ? out_ : err_) = texts[i];
      std::free(texts[i]);
    }
    return status;
  }

  const fixtures::TempDir directory_;
  const std::string path_ = directory_ / "simulated.data";
  std::string out_;
  std::string err_;
};

}  // namespace memd
