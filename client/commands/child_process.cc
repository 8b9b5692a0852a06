#include "client/commands/child_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

// The exit statuses of a POSIX shell.
constexpr int kCannotExecute = 126, kNotFound = 127, kFirstSignal = 128;

// Run() writes it before it installs the handler that reads it.
std::atomic<pid_t> running_pid = 0;

// While it lives, the signals that would end memctl go to the command.
class SignalForwarder {
 public:
  explicit SignalForwarder(pid_t pid) {
    running_pid = pid;
    struct sigaction action = {};
    action.sa_sigaction = Forward;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &earlier_[i]);
  }
  SignalForwarder(const SignalForwarder&) = delete;
  ~SignalForwarder() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_[i], nullptr);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};

  static void Forward(int signal, siginfo_t* info, void* /*context*/) {
    // The terminal sends a key's signal to the command too, and a second Ctrl-C often means "do not clean up".
    const bool is_from_keyboard = info->si_code == SI_KERNEL && signal != SIGHUP;
    const int saved_errno = errno;
    if (!is_from_keyboard && info->si_pid != running_pid) kill(running_pid, signal);
    errno = saved_errno;
  }

  std::array<struct sigaction, kSignals.size()> earlier_{};
};

// Runs between fork and exec, so it neither allocates nor locks.
[[noreturn]] void AwaitStartAndExecute(int channel, char* const* arguments) {
  char start = 0;
  if (TEMP_FAILURE_RETRY(read(channel, &start, 1)) == 1) {
    execvp(arguments[0], arguments);
    const int error = errno;
    send(channel, &error, sizeof(error), MSG_NOSIGNAL);
  }
  _exit(kNotFound);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Fork(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return ErrnoStatus(errno, "cannot start a process");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  // If memctl's parent left SIGCHLD ignored, the kernel would discard the exit status.
  const auto inherited = std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = fork();
  if (pid < 0) return ErrnoStatus(errno, "cannot start a process");
  if (pid == 0) {
    std::signal(SIGCHLD, inherited);
    close(ours.get());
    AwaitStartAndExecute(theirs.get(), arguments.data());
  }
  return std::unique_ptr<ChildProcess>(new ChildProcess(pid, std::move(ours), words.front()));
}

ChildProcess::~ChildProcess() {
  if (has_ended_) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

absl::StatusOr<int> ChildProcess::Run() {
  int error = 0;
  siginfo_t end{};
  {
    const SignalForwarder forwarder(pid_);
    send(channel_.get(), "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(channel_.get(), &error, sizeof(error))) != sizeof(error)) error = 0;
    // The process stays a zombie until no signal can be forwarded, so that its pid is not given to another.
    TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &end, WEXITED | WNOWAIT));
  }
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  has_ended_ = true;
  if (error != 0) return ErrnoStatus(error, absl::StrCat("cannot run ", name_));
  return end.si_code == CLD_EXITED ? end.si_status : kFirstSignal + end.si_status;
}

int ChildProcess::ExitStatusFor(const absl::Status& failure) {
  return ErrnoOf(failure) == ENOENT ? kNotFound : kCannotExecute;
}

}  // namespace memd
