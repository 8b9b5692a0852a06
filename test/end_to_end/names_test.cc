// Names of real processes, after they and their files are gone.

#include <sys/stat.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

using ::testing::Contains, ::testing::HasSubstr, ::testing::Key;

// It stays for a moment, since a busy machine may keep the daemon waiting. With an argument, it waits for that file.
constexpr const char* kProgram = R"(
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
char g_zeroed[64 << 16];
__attribute__((noinline)) static void Touch(volatile char* at) { for (int i = 2; i < 62; ++i) at[i << 16] = 1; }
int main(int argc, char** argv) {
  madvise((void*)((long)g_zeroed + 65535 & -65536), 63 << 16, MADV_NOHUGEPAGE);
  while (argc > 1 && access(argv[1], F_OK) != 0) usleep(10000);
  Touch(g_zeroed);
  usleep(100000);
})";

constexpr const char* kScript = R"(
function touchPages(pages) { for (let i = 0; i < pages.length; i += 4096) pages[i] = 1; }
for (let i = 0; i < 10; i++) touchPages(new Uint8Array(40 << 20));
)";

// Each function causes 60 faults, in a situation that leaves profilers without a name or with a wrong one.
constexpr const char* kAwkwardProgram = R"(
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>
#define TOUCHER(name) __attribute__((noinline)) void name(volatile char* at) { for (int i = 0; i < 60; ++i) at[i << 16] = 1; }
#define BYTES (60 << 16)
__attribute__((aligned(65536))) char g_zeroed[BYTES], g_filled[BYTES] = {1};
TOUCHER(InBss) TOUCHER(AfterMremap) TOUCHER(AfterMain)
static char* Map(int flags, int fd) { return mmap(0, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | flags, fd, 0); }
static void* Worker(void* go) {
  while (access(go, F_OK) != 0) usleep(10000);
  AfterMain(Map(MAP_ANONYMOUS, -1));
  usleep(100000);
  return 0;
}
int main(int argc, char** argv) {
  pthread_t thread;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  if (argc > 1 && pthread_create(&thread, 0, Worker, argv[1]) == 0) pthread_exit(0);
  InBss(g_zeroed);
  // The buffer begins where the file was, which is how memd learns that the file is gone, and grows over the rest of it.
  char* file = Map(0, open("awkward.c", O_RDONLY));
  munmap(file, BYTES);
  char* small = mmap(file, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  AfterMremap(mremap(small, 1 << 20, BYTES, MREMAP_MAYMOVE));
  char* times = Map(MAP_ANONYMOUS, -1);
  for (int i = 0; i < 60; ++i) clock_gettime(CLOCK_REALTIME_COARSE, (struct timespec*)(times + (i << 16)));
  usleep(100000);
})";

// It reads a file and unmaps it, and a buffer then moves to the file's place, with no record of either.
constexpr const char* kMovingProgram = R"(
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#define BYTES (60 << 16)
__attribute__((noinline)) void ReadFile(volatile char* at) { at[0]; }
__attribute__((noinline)) void FillBuffer(volatile char* at) { for (int i = 0; i < 60; ++i) at[i << 16] = 1; }
int main() {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  char* file = mmap(0, BYTES, PROT_READ, MAP_PRIVATE, open("moving.c", O_RDONLY), 0);
  ReadFile(file);
  char* buffer = mmap((void*)0x10000000, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(file, BYTES);
  FillBuffer(mremap(buffer, 1 << 20, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, file));
  pause();
})";

class NamesTest : public LiveFixture {
 protected:
  void SetUp() override {
    LiveFixture::SetUp();
    if (!IsSkipped() && geteuid() != 0) GTEST_SKIP() << "namespaces need root; run `sudo ./dev test`";
    directory_.Write("program.c", kProgram);
    directory_.Write("script.js", kScript);
    Run("gcc -O1 -g -Wl,--build-id program.c -o program");
  }
  void StartSampling() { Start(absl::StrCat("--source faults --period 1 --state-dir ", directory_ / "state")); }
  // Kills the daemon once the second that has all of the answer is stored, and starts another.
  void Crash() {
    const int64_t end = Status().end().seconds();
    ASSERT_TRUE(Eventually([&] { return Status().end().seconds() > end + 1; }));
    daemon_.reset();
    StartSampling();
  }
  static v1::QueryRequest Touches(const std::string& keys) { return Ask(keys, "symbol_daddr=g_zeroed symbol=Touch"); }
};

TEST_F(NamesTest, ADeletedProgramIsStillNamedAfterACrash) {
  StartSampling();
  Run("./program; rm program");
  const Counts expected = {{"program,program", 60}};
  ExpectEventually(Touches("comm,dso"), expected);
  Crash();
  EXPECT_EQ(Count(Touches("comm,dso")), expected);
}

TEST_F(NamesTest, SoIsOneFromAContainerWithItsCgroup) {
  const std::string id = absl::StrCat(absl::Hex(getpid(), absl::kZeroPad12), std::string(52, 'a'));
  const std::string cgroup = MakeCgroup(absl::StrCat("docker-", id, ".scope"));
  if (cgroup.empty()) GTEST_SKIP() << "no cgroup can be made here";
  const absl::Cleanup remove = [&] { Eventually([&] { return rmdir(cgroup.c_str()) == 0; }); };
  StartSampling();
  // Its binary and its /tmp were only ever in its own file system.
  Run(absl::StrCat("echo $$ >", cgroup,
                   "/cgroup.procs; unshare --mount --pid --fork --mount-proc sh -ec '"
                   "mount -t tmpfs none /tmp; mv program /tmp/inside; /tmp/inside; cp script.js /tmp; cd /tmp; "
                   "node --perf-basic-prof script.js'"));
  const std::string workload = "docker/" + id.substr(0, 12);
  const Counts expected = {{absl::StrCat(workload, ",/docker-", id, ".scope,inside"), 60}};
  const auto is_node_named = [&] {
    return std::ranges::any_of(Count(Ask("symbol", "dso=[anon] workload=" + workload)), [](const auto& row) {
      return row.first.find("touchPages") != std::string::npos && row.second > 50;
    });
  };
  ExpectEventually(Touches("workload,cgroup,dso"), expected);
  EXPECT_TRUE(Eventually(is_node_named));
  Crash();
  EXPECT_EQ(Count(Touches("workload,cgroup,dso")), expected);
  EXPECT_TRUE(is_node_named());
}

TEST_F(NamesTest, AProcessThatIsMovedGetsItsNewUnit) {
  const std::string unit = absl::StrCat("memd-test-", getpid(), ".service");
  const std::string cgroup = MakeCgroup(unit);
  if (cgroup.empty()) GTEST_SKIP() << "no cgroup can be made here";
  const absl::Cleanup remove = [&] { Eventually([&] { return rmdir(cgroup.c_str()) == 0; }); };
  StartSampling();
  const Process busy({"sh", "-c", "while :; do (sleep 0.1); done"});
  const std::string filter = absl::StrCat("pid=", busy.pid());
  ASSERT_TRUE(Eventually([&] { return !Count(Ask("workload", filter)).empty(); }));
  Run(absl::StrCat("echo ", busy.pid(), " >", cgroup, "/cgroup.procs"));
  EXPECT_TRUE(Eventually([&] { return Count(Ask("workload", filter)).contains(unit); }));
}

TEST_F(NamesTest, AProgramReplacedBeforeTheDaemonStartedKeepsItsOwnNames) {
  const std::string go = directory_ / "go";
  const Process older({"sh", "-c", absl::StrCat("cd ", directory_.path(), "; exec ./program ", go)});
  ASSERT_TRUE(
      Eventually([&] { return ReadText(absl::StrCat("/proc/", older.pid(), "/comm")).value_or("") == "program"; }));
  Run("sed 's/Touch/Other/; s/usleep(100000)//' program.c >other.c; gcc -O1 other.c -o other; mv other program");
  StartSampling();
  AwaitFirstSeconds();
  WriteFile(go, "");
  ExpectEventually(Touches("dso"), {{"program", 60}});
}

TEST_F(NamesTest, StrippedProgramsAreNamedFromDebugFilesButNotFromAnothersPrivateOne) {
  Run(R"sh(
    build() { gcc -O1 -g -Wl,--build-id=$2 program.c -o $1; objcopy --only-keep-debug $1 $1.debug; strip $1; }
    build linked 0x01; objcopy --add-gnu-debuglink=linked.debug linked; mkdir .debug; mv linked.debug .debug
    build by_crc none; objcopy --add-gnu-debuglink=by_crc.debug by_crc
    build mini 0x02; strip --strip-debug mini.debug; xz mini.debug; objcopy --add-section .gnu_debugdata=mini.debug.xz mini
    build stale 0x03; objcopy --add-gnu-debuglink=stale.debug stale; cp by_crc.debug stale.debug
    build private 0x04; objcopy --add-gnu-debuglink=private.debug private; chmod 600 private.debug; chown 1234 private
    chmod 755 .)sh");
  StartSampling();
  Run("for each in stale private linked by_crc mini; do ./$each; done");
  ExpectEventually(Touches("comm"), {{"linked", 60}, {"by_crc", 60}, {"mini", 60}});
}

TEST_F(NamesTest, AwkwardProgramsGetTheirOwnNames) {
  directory_.Write("awkward.c", kAwkwardProgram);
  // Only x86-64 has the code model that puts initialized data after the .bss.
  Run("gcc -O1 -pthread $(uname -m | grep -q x86_64 && echo -mcmodel=medium) awkward.c -o awkward");
  const std::string go = directory_ / "go";
  const Process headless({directory_ / "awkward", go});
  ASSERT_TRUE(
      Eventually([&] { return ReadText(absl::StrCat("/proc/", headless.pid(), "/maps")).value_or("?").empty(); }));
  StartSampling();
  AwaitFirstSeconds();
  Run("./awkward; touch go");
  ExpectEventually(Ask("symbol_daddr", "comm=awkward symbol=InBss"), {{"g_zeroed", 60}});
  ExpectEventually(Ask("data_kind", "comm=awkward symbol=AfterMremap"), {{"anon", 60}});
  ExpectEventually(Ask("dso,data_kind", "comm=awkward symbol=AfterMain"), {{"awkward,anon", 60}});
  EXPECT_THAT(Count(Ask("symbol", "comm=awkward dso=[vdso] data_kind=anon")),
              Contains(::testing::Pair(HasSubstr("clock_gettime"), 60)));
}

TEST_F(NamesTest, MemoryThatMovesToAnUnmappedFilesPlaceIsAnonymous) {
  directory_.Write("moving.c", kMovingProgram);
  Run("gcc -O1 moving.c -o moving");
  StartSampling();
  AwaitFirstSeconds();
  // The daemon waits for /proc only briefly, so a crowded machine may need several runs.
  EXPECT_TRUE(Eventually([&] {
    const Process moving({"sh", "-c", absl::StrCat("cd ", directory_ / "", " && exec ./moving")});
    const auto kinds = [&](const char* function) {
      return Count(Ask("data_kind", absl::StrCat("pid=", moving.pid(), " symbol=", function)));
    };
    Eventually([&] { return !kinds("FillBuffer").empty(); });
    return kinds("ReadFile") == Counts{{"file", 1}} && kinds("FillBuffer") == Counts{{"anon", 60}};
  }));
}

TEST_F(NamesTest, KernelCodeAndKindsOfMemoryHaveNames) {
  if (Shell("grep -qv '^0* ' /proc/kallsyms").status != 0) GTEST_SKIP() << "this kernel hides its symbols";
  StartSampling();
  Run("cp /bin/dd cutshort\xE6\x97\xA5\xE6\x97\xA5\xE6\x97\xA5; ./cutshort* if=/dev/zero of=/dev/null bs=4M count=1");
  const std::string filter = "comm=cutshort\xE6\x97\xA5\xE6\x97\xA5\\xe6";
  ASSERT_TRUE(Eventually([&] { return !Count(Ask("symbol", filter + " dso=[kernel]")).empty(); }));
  EXPECT_THAT(Count(Ask("symbol", filter + " dso=[kernel]")), ::testing::Not(Contains(Key("unknown"))));
  for (const char* kind : {"anon", "heap", "stack", "file"})
    EXPECT_THAT(Count(Ask("data_kind", filter)), Contains(Key(kind)));
}

TEST_F(NamesTest, AFullDiskIsReportedWhileSamplingGoesOn) {
  const std::string state = directory_ / "state";
  daemon_ = std::make_unique<Process>(std::vector<std::string>{
      "unshare", "--mount", "sh", "-ec",
      absl::StrCat("mkdir ", state, "; mount -t tmpfs -o size=64k none ", state, "; head -c 64k /dev/zero >", state,
                   "/filler; exec ", kMemd, " --period 1 --source faults --run-dir ", run_dir_, " --state-dir ",
                   state)});
  ASSERT_TRUE(Eventually([&] { return daemon_->err().find("No space left") != std::string::npos; })) << daemon_->err();
  Run("./program");
  ExpectEventually(Touches("dso"), {{"program", 60}});
  EXPECT_THAT(Shell(Command("report")).err, HasSubstr("will not survive a restart"));
  Run(absl::StrCat("rm /proc/", daemon_->pid(), "/root", state, "/filler; nsenter -t ", daemon_->pid(),
                   " --mount mount -o remount,size=16m ", state));
  EXPECT_TRUE(Eventually([&] { return Status().daemon().disk_error().empty(); }));
}

}  // namespace
}  // namespace memd::fixtures
