#include "client/commands/temporary_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace memd {
namespace {

// A signal handler may not touch a std::string. mkostemp() fills in the name before it makes the file.
std::array<char, PATH_MAX> temporary_path;

void RemoveAndDie(int signal) {
  unlink(temporary_path.data());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

TemporaryFile::TemporaryFile() {
  temporary_path.fill(0);
  struct sigaction action = {};
  action.sa_handler = RemoveAndDie;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &earlier_[i]);
    // A signal that is ignored, as SIGHUP is under nohup, or that has a handler is left alone.
    if (earlier_[i].sa_handler == SIG_DFL) sigaction(kSignals[i], &action, nullptr);
  }
}

TemporaryFile::~TemporaryFile() {
  if (exists_) unlink(temporary_path.data());
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_[i], nullptr);
}

Fd TemporaryFile::Create(const std::string& path) {
  const std::string pattern = path + ".XXXXXX";
  if (pattern.size() >= temporary_path.size()) {
    errno = ENAMETOOLONG;
    return {};
  }
  // The first byte goes last, so that a signal never finds just `path` there and removes the user's file.
  std::copy(pattern.begin() + 1, pattern.end(), temporary_path.begin() + 1);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  temporary_path[0] = pattern[0];
  Fd file(mkostemp(temporary_path.data(), O_CLOEXEC));
  exists_ = file.valid();
  if (!exists_) return file;
  const mode_t mask = umask(0);
  umask(mask);
  fchmod(file.get(), DEFFILEMODE & ~mask);
  return file;
}

bool TemporaryFile::RenameTo(const std::string& path) {
  exists_ = std::rename(temporary_path.data(), path.c_str()) != 0;
  return !exists_;
}

std::string TemporaryFile::path() const { return exists_ ? temporary_path.data() : ""; }

}  // namespace memd
