// What the daemon reads in /proc, /sys, the files of container runtimes, and maps of JIT code.

#include "base/printable.h"
#include "daemon/discovery/kallsyms.h"
#include "daemon/discovery/proc.h"
#include "daemon/discovery/workloads.h"
#include "daemon/host/model.h"
#include "daemon/kernel/process_facts.h"
#include "daemon/naming/jit_map.h"
#include "daemon/sources/pmu/pmu.h"
#include "test/fixtures/files.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

constexpr const char* kContainerId = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

// Gives each of `paths` the next part of `text`, up to a form feed. Returns the root that they are under.
std::string Lay(const std::vector<std::string>& paths, absl::string_view text) {
  static const fixtures::TempDir root;
  for (const std::string& path : paths) {
    const absl::string_view part = text.substr(0, text.find('\f'));
    std::filesystem::remove(root / path);  // Some file systems write a file out as soon as it is overwritten.
    root.Write(path, std::string(part));
    text = absl::ClippedSubstr(text, part.size() + 1);
  }
  return root.path();
}

void Maps(absl::string_view text) {
  HostModel model(/*max_mapping_bytes=*/1 << 12);
  const std::vector<perf::Mmap> mappings = ParseMaps(text, 1);
  for (uint64_t time_ns = 0; const perf::Mmap& mmap : mappings) model.Apply({++time_ns, mmap});
  model.Sweep();
  for (const perf::Mmap& mmap : mappings) {
    const Object object = Object::Of(mmap);
    Require(object.name == Printable(object.name), "a mapping's name is printable");
    const AddressSpace* space = model.FindTask(1, 1, 1).space;
    if (space == nullptr || mmap.start == kUnknown) continue;
    Require(space->Find(mmap.start, mappings.size() / 2).mapping.addresses.Contains(mmap.start),
            "an address is within what is found for it");
  }
  perf::Maps maps{{1, 1}, mappings, mappings.size() / 2};
  RestoreCopiedCode(maps.mappings);
  model.Apply({0, maps});
  model.Apply({mappings.size(), perf::Fork{{2, 2}, {1, 1}}});
  MappedFile::FromIdentity(text);
}

void Kallsyms(absl::string_view text) {
  HostModel model;
  for (const perf::SideBand& record : DescribeKernel(FileWith(text), 1)) model.Apply(record);
}

void Jit(absl::string_view text) {
  JitMap map;
  NamedRanges names;
  for (const size_t size : {text.size() / 2, text.size()}) map.Update(FileWith(text.substr(0, size)), 1024, names);
  Require(names.bytes() <= 1024, "a map keeps to its budget");
}

void Process(absl::string_view text) {
  const Machine machine(Lay({"proc/1/cgroup", "proc/1/stat", "proc/1/status",
                             absl::StrCat("var/lib/docker/containers/", kContainerId, "/config.v2.json"),
                             "var/lib/containers/storage/overlay-containers/containers.json"},
                            text));
  const Clock clock;
  Workloads(machine, clock).Of(1);
  ProcessFacts::Read(machine.PathOf("/proc"), 1);
  ReadActivity(machine.PathOf("/proc"), 1);
  StablePodName(text);
}

void Hardware(absl::string_view text) {
  const std::string pmu = "sys/bus/event_source/devices/cpu/";
  const Machine machine(
      Lay({"proc/cpuinfo", "proc/stat", "sys/devices/system/cpu/online", pmu + "events/loads", pmu + "format/event"},
          text));
  machine.BusyTimes();
  machine.IsolatedCpus();
  Pmu::List(machine, "cpu").front().Encode("loads").IgnoreError();
}

constexpr std::array kReaders = {Maps, Kallsyms, Jit, Process, Hardware};

}  // namespace

std::vector<std::string> Seeds() {
  const std::string process =
      "\f1 (a b) S 0 1 1 0 -1 256 0 0 0 0 0 0 0 0 20 0 1 0 77 0\fName:\ta\nUid:\t0\t0\nGid:\t0\t0\nNStgid:\t1\t2\n\f";
  const std::string names =
      absl::StrCat(R"({"Name":"/web"})", "\f", R"([{"id":")", kContainerId, R"(","names":["db"]}])");
  return {
      Chosen(0,
             "400000-402000 r-xp 00000000 fe:00 12 /bin/a b (deleted)\n402000-403000 rw-p 00000000 00:00 0\n"
             "401000-405000 rw-s 00001000 00:01 7 /memfd:x\n500000-501000 rw-p 0 0:0 0 [heap]\n"),
      Chosen(0, "/bin/a@254:0:12:1"),
      Chosen(1,
             "ffffffff81000000 T _text\nffffffff81000040 t f\nffffffffc0a01000 t g\t[ext4]\nffffffffc0b00000 t "
             "p\t[bpf]\n"),
      Chosen(2, "7f00 20 JS:*main a.js:1\n0x7f10 0x40 second\r\n"),
      Chosen(3, absl::StrCat("0::/system.slice/docker-", kContainerId, ".scope", process, names)),
      Chosen(3, absl::StrCat("1:name=systemd:/libpod-", kContainerId, "\n0::/a.service", process, names)),
      Chosen(3, "0::/kubepods/pod01234567-0123-0123-0123-0123456789ab/web-5d9c7b6f4-x2x4z"),
      Chosen(4,
             "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 143\n\fcpu0 1 2 3 4 5 6 7 "
             "8\f0-3,8\fevent=0xcd\fconfig:0-7,32-35"),
      Chosen(4, "revision : 2.2 (pvr 004e 1202)\nCPU implementer : 0x41\n"),
  };
}

void Fuzz(absl::string_view input) {
  const size_t reader = Choose(input, kReaders.size());
  kReaders.at(reader)(input);
}

}  // namespace memd::fuzz
