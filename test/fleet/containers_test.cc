// memd's image under real container runtimes, with the DaemonSet's settings, sampling other containers.

#include <re2/re2.h>

#include <csignal>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "base/fd.h"
#include "test/fleet/own_node.h"

namespace memd::fixtures {
namespace {

using ::testing::HasSubstr, ::testing::Not;

constexpr const char* kImage = "localhost/memd:test";
constexpr const char* kManifest = "deploy/kubernetes/daemonset.yaml";
// Perl is in the image. It ends by itself, in case the test is killed.
constexpr const char* kBusyScript = "'alarm 300; $a[$_ * 7919 % 1e6]++ for 1 .. 1e12'";

// The first group of `pattern` in a file of deploy/.
std::string Setting(const std::string& path, const std::string& pattern) {
  std::string found;
  EXPECT_TRUE(RE2::PartialMatch(ReadText(path).value(), pattern, &found)) << pattern;
  return found;
}

class ContainersTest : public OwnNodeTest {
 protected:
  void EnterNodeWithImage(const std::string& runtime) {
    const char* const image = std::getenv("MEMD_IMAGE");
    if (image == nullptr || *image == '\0') GTEST_SKIP() << "there is no image, whose build needs root and Podman";
    image_file_ = image;
    EnterNode({runtime, "runc"});
  }
  // Runtimes leave the parents of their containers' cgroups behind. Only empty ones can be removed.
  static void RemoveCgroups(const std::string& name) {
    Shell(absl::Substitute("find /sys/fs/cgroup/$0 /sys/fs/cgroup/*/$0 -depth -type d -exec rmdir {} +", name));
  }

  // Waits until a report by `keys` has a row that matches `row`.
  void ExpectRow(const std::string& keys, const std::string& row) const {
    Outcome report;
    const auto has_row = [&] {
      absl::SleepFor(absl::Milliseconds(500));  // A window closes only each second.
      report = Shell(absl::StrCat(memctl_, " report --format csv --limit 0 --sort ", keys));
      return RE2::PartialMatch(report.out, absl::StrCat("(?m)^", row, ","));
    };
    // On a loaded machine a container gets a small share of the CPUs, and memd then takes long to start.
    EXPECT_TRUE(Eventually(has_row) || Eventually(has_row)) << row << "\n" << report.out << report.err;
  }

  std::string image_file_;
  std::string memctl_ = "client/memctl";
};

class PodmanTest : public ContainersTest {
 protected:
  void SetUp() override { EnterNodeWithImage("podman"); }
  void TearDown() override {
    if (!is_in_node_) return;
    Podman("pod rm --all --force --time 0");
    Podman("rm --all --force --time 0");
    RemoveCgroups("libpod_parent");
  }
  static std::string Podman(const std::string& arguments) { return Must("test/fleet/podman.sh " + arguments); }

  // As the package's unit starts it: as a user of its own, with the unit's capabilities and directories.
  static std::unique_ptr<Process> StartAsThePackageDoes() {
    const std::string capabilities = absl::AsciiStrToLower(absl::StrReplaceAll(
        Setting("deploy/systemd/memd.service", "AmbientCapabilities=(.*)"), {{"CAP_", "+"}, {" ", ","}}));
    Must("install -d -o 999 -g 999 -m 700 /run/memd /var/lib/memd && install daemon/memd /var/lib/memd-program");
    return std::make_unique<Process>(std::vector<std::string>{
        "setpriv", "--reuid=999", "--regid=999", "--clear-groups", "--inh-caps=" + capabilities,
        "--ambient-caps=" + capabilities, "/var/lib/memd-program"});
  }
};

TEST_F(PodmanTest, ThePackageAndThenThePodNameContainersAndShareTheirHistory) {
  Podman("load --quiet --input " + image_file_);
  const auto run = [](const std::string& options) {
    Podman(absl::StrCat("run --detach --cpu-shares 100 --entrypoint perl ", options, " ", kImage, " -e ", kBusyScript));
  };
  run("--name web");
  const std::unique_ptr<Process> package = StartAsThePackageDoes();
  ExpectRow("workload,dso,symbol", R"(podman/web,perl,Perl_\w+)");
  package->Signal(SIGTERM);
  EXPECT_EQ(package->Wait().status, 0);

  Podman("rm --force --time 0 web");
  Podman("pod create --name shop --infra=false --share=''");
  run("--name cart --pod shop");

  // The manifest itself, but for two things. Podman does not fill in the node's name, and it keeps its containers'
  // names elsewhere than the kubelet does.
  Must("mkdir /var/log/pods");
  WriteFile("/run/manifest.yaml",
            absl::StrReplaceAll(ReadText(kManifest).value(),
                                {{Setting(kManifest, R"(image: (\S+))"), kImage},
                                 {"$(NODE_NAME)", "node-1"},
                                 {"spec.nodeName", "metadata.name"},
                                 {"/var/log/containers", "/var/lib/containers/storage/overlay-containers"}}));
  Podman("kube play --network host /run/manifest.yaml");
  memctl_ = "test/fleet/podman.sh exec memd-pod-memd memctl";
  ExpectRow("host,workload,dso,symbol", R"(node-1,podman/cart,perl,Perl_\w+)");
  ExpectRow("workload", "podman/web");  // Only the package's history has it.
  EXPECT_THAT(Must(memctl_ + " status"), Not(HasSubstr("memory only")));
  // The liveness probe, in both families.
  for (const char* address : {"127.0.0.1", "[::1]"})
    Must(absl::StrCat("curl -sSf --noproxy '*' http://", address, ":", Setting(kManifest, R"(containerPort: (\d+))")));
}

class ContainerdTest : public ContainersTest {
 protected:
  void SetUp() override {
    EnterNodeWithImage("containerd");
    if (!is_in_node_) return;
    WriteFile("/run/containerd.toml",
              "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt', "
              "'io.containerd.snapshotter.v1.aufs', 'io.containerd.snapshotter.v1.devmapper']\n");
    containerd_ = std::make_unique<Process>(std::vector<std::string>{"containerd", "--config", "/run/containerd.toml"});
    ASSERT_TRUE(Eventually([] { return Shell("ctr version").status == 0; })) << containerd_->err();
  }
  void TearDown() override {
    if (!is_in_node_) return;
    Must("ctr tasks list --quiet | xargs -r ctr tasks delete --force");
    for (const char* name : {"default", "memd-test", "memd-test-daemon"}) RemoveCgroups(name);
  }

  std::unique_ptr<Process> containerd_;
};

TEST_F(ContainerdTest, APodInItsOwnCgroupNamespaceNamesPodsAndContainers) {
  Must("ctr images import " + image_file_);
  const auto run = [](const std::string& options, const std::string& name, const std::string& command) {
    Must(absl::Substitute("ctr run --detach --log-uri file:///var/log/$2.log $0 $1 $2 $3", options, kImage, name,
                          command));
  };
  // What a kubelet would make for a pod.
  const std::string uid = "1b2c3d4e-0000-4000-8000-123456789abc";
  const std::string id(64, 'c');
  const std::string cgroup = absl::StrCat("/memd-test/kubepods/besteffort/pod", uid, "/", id);
  WriteFile(absl::StrCat("/var/log/pods/shop_checkout-7d9f8b6c54-x2k4p_", uid, "/server/0.log"), "");
  WriteFile(absl::StrCat("/var/log/containers/checkout-7d9f8b6c54-x2k4p_shop_server-", id, ".log"), "");
  run("--cgroup " + cgroup, id, absl::StrCat("perl -e ", kBusyScript));
  run("", "memd-test-cache", absl::StrCat("perl -e ", kBusyScript));

  // The manifest's settings, as containerd's plugin for Kubernetes would apply them.
  std::string options =
      absl::StrCat("--read-only --seccomp --with-ns cgroup: --with-ns pid:/proc/", getpid(), "/ns/pid --memory-limit ",
                   std::stoll(Setting(kManifest, R"(limits: \{memory: (\d+)Mi)")) << 20,
                   " --cgroup /memd-test-daemon --cpu-shares 8192");  // So that a loaded machine does not starve it.
  for (const char* name : {"DAC_OVERRIDE", "FSETID", "FOWNER", "MKNOD", "NET_RAW", "SETGID", "SETUID", "SETFCAP",
                           "SETPCAP", "NET_BIND_SERVICE", "SYS_CHROOT", "KILL", "AUDIT_WRITE"}) {
    absl::StrAppend(&options, " --cap-drop CAP_", name);
  }
  for (const absl::string_view name : absl::StrSplit(Setting(kManifest, R"(add: \[(.*)\])"), ", "))
    absl::StrAppend(&options, " --cap-add CAP_", name);
  for (const char* path : {"/run/memd", "/var/lib/memd", "/var/log/pods", "/var/log/containers"}) {
    std::filesystem::create_directories(path);
    absl::SubstituteAndAppend(&options, " --mount type=bind,src=$0,dst=$0,options=rbind", path);
  }
  run(options, "memd-test-daemon", "memd");

  ExpectRow("workload,pod,container,cgroup,dso,symbol",
            absl::StrCat("shop/checkout,shop/checkout-7d9f8b6c54-x2k4p,server,", cgroup, R"(,perl,Perl_\w+)"));
  ExpectRow("workload,cgroup", "containerd/memd-test-cache,/default/memd-test-cache");
  EXPECT_THAT(ReadText("/var/log/memd-test-daemon.log").value(), Not(HasSubstr("cgroups")));
  // Both take Capstone, which no program links to.
  ExpectRow("workload,symbol,op", "shop/checkout,Perl_pp_iter,load");
  EXPECT_THAT(Must(absl::Substitute(
                  "ctr tasks exec --exec-id annotate memd-test-daemon memctl annotate Perl_pp_iter "
                  "--filter workload=shop/checkout --symfs /proc/$$(ctr tasks list | awk '/^$0/ {print $$2}')/root",
                  id)),
              HasSubstr("mov"));
}

}  // namespace
}  // namespace memd::fixtures
