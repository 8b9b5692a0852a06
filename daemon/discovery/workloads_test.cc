// On a made-up node, with paths as the runtimes' documents give them.

#include "daemon/discovery/workloads.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/kernel/container_names.h"
#include "test/fixtures/files.h"
#include "test/fixtures/windows.h"

namespace memd {
namespace {

class WorkloadsTest : public ::testing::Test {
 protected:
  static std::string Filled(const std::string& text) {
    return absl::StrReplaceAll(text, {{"{id}", "0123456789ab" + std::string(52, 'c')},
                                      {"{pod}", std::string(64, 'e')},
                                      {"{uid}", "1b2c3d4e-0000-4000-8000-123456789abc"},
                                      {"{u_id}", "1b2c3d4e_0000_4000_8000_123456789abc"}});
  }
  // "workload|pod|container"
  std::string NamesOf(const std::string& lines, int flags = 0) {
    root_.Write("proc/7/cgroup", Filled(lines) + "\n");
    root_.Write("proc/7/status", "Name:\tx\nUid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t0\nNSpid:\t7\n");
    root_.Write("proc/7/stat", absl::StrCat("7 (a) b) S 1 1 1 0 -1 ", flags, " 0 0 0 0 0 0 0 0 20 0 1 0 100 0 0"));
    const std::optional<perf::Cgroup> found = workloads_.Of(7);
    path_ = found ? found->path : "";
    return found ? absl::StrCat(found->workload, "|", found->pod, "|", found->container) : "gone";
  }

  const fixtures::TempDir root_;
  const Machine machine_{root_.path()};
  fixtures::FakeClock clock_;
  Workloads workloads_{machine_, clock_};
  std::string path_;
};

TEST_F(WorkloadsTest, NamesUnitsAndContainersFromThePathAlone) {
  const std::pair<const char*, const char*> cases[] = {
      {"/", "||"},
      {"/batch/job", "||"},
      {"/system.slice/nginx.service", "nginx.service||"},
      {"/system.slice/system-getty.slice/getty@tty1.service/worker", "getty@tty1.service||"},
      {"/user.slice/user-1000.slice/user@1000.service/app.slice/my\\x2dapp.scope", "my-app.scope||"},
      {"/user.slice/user-1000.slice/session-3.scope", "||"},
      {"/docker/{id}", "docker/0123456789ab||0123456789ab"},
      {"/../docker-{id}.scope/system.slice/cron.service", "docker/0123456789ab||0123456789ab"},
      {"/machine.slice/libpod-{id}.scope/container", "podman/0123456789ab||0123456789ab"},
      {"/libpod_parent/libpod-{id}", "podman/0123456789ab||0123456789ab"},
      {"/libpod_parent/{pod}/libpod-{id}", "podman/0123456789ab||0123456789ab"},
      {"/libpod_parent/{pod}/conmon", "||"},
      {"/machine.slice/machine-libpod_pod_{pod}.slice/libpod-{id}.scope", "podman/0123456789ab||0123456789ab"},
      {"/default/redis-with-a-long-name/inner", "containerd/redis-with-a-long-name||redis-with-a-long-name"},
      {"/batch/default/job", "||"},
      {"/system.slice/crio-{id}.scope", "cri-o/0123456789ab||0123456789ab"},
      {"/system.slice/nerdctl-{id}.scope", "containerd/0123456789ab||0123456789ab"},
      {"/default/{id}", "containerd/0123456789ab||0123456789ab"},
      {"/ecs/task/{id}", "container/0123456789ab||0123456789ab"}};
  for (const auto& [path, names] : cases) {
    EXPECT_EQ(NamesOf(absl::StrCat("0::", path)), names);
    EXPECT_EQ(path_, Filled(path));
  }
}

TEST_F(WorkloadsTest, OfSeveralHierarchiesTakesTheOneThatSaysMost) {
  EXPECT_EQ(NamesOf("4:memory:/docker/{id}\n1:name=systemd:/system.slice/docker.service\n0::/"),
            "docker/0123456789ab||0123456789ab");
  EXPECT_EQ(NamesOf("4:cpu,cpuacct:/\n1:name=systemd:/system.slice/db.service"), "db.service||");
  NamesOf("4:memory:/limits\n1:name=systemd:/\n0::/with:colon");
  EXPECT_EQ(path_, "/with:colon");
  NamesOf("4:memory:/limits\n0::/");
  EXPECT_EQ(path_, "/limits");
  EXPECT_EQ(NamesOf("4:memory:/\n0::/", /*flags=*/4), "gone");
}

TEST_F(WorkloadsTest, TakesContainersNamesFromTheirRuntimesFiles) {
  root_.Write("var/lib/containers/storage/overlay-containers/containers.json",
              Filled(R"([5, {"id": "other", "names": ["no"]}, {"id": "{id}", "names": ["db"]}])"));
  EXPECT_EQ(NamesOf("0::/machine.slice/libpod-{id}.scope"), "podman/db||db");
  EXPECT_EQ(NamesOf("0::/libpod_parent/{pod}/libpod-{id}"), "podman/db||db");
  std::filesystem::remove_all(root_ / "var/lib/containers");
  root_.Write(Filled("var/lib/docker/containers/{id}/config.v2.json"), R"({"Name": "/web", "Config": {}})");
  EXPECT_EQ(NamesOf("0::/system.slice/docker-{id}.scope"), "docker/web||web");
  root_.Write(Filled("var/lib/docker/containers/{id}/config.v2.json"), R"({"Name": )");
  EXPECT_EQ(NamesOf("0::/docker/{id}"), "docker/0123456789ab||0123456789ab");
}

TEST_F(WorkloadsTest, NamesPodsFromTheKubeletsLogsOnceTheyAreThere) {
  const std::string paths[] = {
      "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{u_id}.slice/cri-containerd-{id}.scope",
      "0::/kubepods.slice/kubepods-pod{u_id}.slice/crio-{id}.scope/container",
      "3:cpu:/kubepods/besteffort/pod{uid}/{id}",
      "0::/system.slice/containerd.service/kubepods-burstable-pod{u_id}.slice:cri-containerd:{id}",
      "0::/docker/" + std::string(64, 'f') + "/kubelet/kubepods/pod{uid}/{id}"};
  const auto expect_all = [&](const std::string& names) {
    clock_.SleepFor(absl::Seconds(3));
    for (const std::string& path : paths) EXPECT_EQ(NamesOf(path), Filled(names)) << path;
  };
  expect_all("pod/{uid}|pod/{uid}|0123456789ab");
  root_.Write(Filled("var/log/pods/shop_checkout-7d9f8b6c54-x2k4p_{uid}/server/0.log"), "");
  expect_all("shop/checkout|shop/checkout-7d9f8b6c54-x2k4p|0123456789ab");
  root_.Write(Filled("var/log/containers/checkout-7d9f8b6c54-x2k4p_shop_app-server-{id}.log"), "");
  expect_all("shop/checkout|shop/checkout-7d9f8b6c54-x2k4p|app-server");
}

TEST_F(WorkloadsTest, TellsAJobsIndexFromTheEndOfADaemonSetsName) {
  root_.Write(Filled("var/log/pods/ml_train-2-x2k4p_{uid}/main/0.log"), "");
  const auto workload_with = [&](const std::string& host_name) {
    root_.Write("proc/7/root/etc/hostname", host_name + "\n");
    clock_.SleepFor(absl::Seconds(3));
    const std::string names = NamesOf("0::/kubepods/pod{uid}/{id}");
    return names.substr(0, names.find('|'));
  };
  EXPECT_EQ(workload_with("train-2"), "ml/train");
  EXPECT_EQ(workload_with("train-2-x2k4p"), "ml/train-2");
  EXPECT_EQ(workload_with("worker-2"), "ml/train-2") << "a pod on the host's network has the node's name";
}

TEST_F(WorkloadsTest, AnIdCannotLeadToAnotherFile) {
  root_.Write("var/lib/docker/containers/a/config.v2.json", R"({"Name": "/web"})");
  EXPECT_EQ(ContainerNames::Read(OpenContainerNamesUnder(root_.path(), {"", "a"}).value()).container, "web");
  EXPECT_FALSE(OpenContainerNamesUnder(root_.path(), ContainerIds::Parse("/../containers/a", 7)).ok());
}

TEST(StablePodNameTest, DropsWhatControllersAppend) {
  for (const char* pod : {"web-api-5c8d7f9b6d-q7w2z", "web-api-68b9fc47d-bcdfg", "web-api-x2k4p", "web-api-12",
                          "web-api-29123450-n8m5t", "web-api"}) {
    EXPECT_EQ(StablePodName(pod), "web-api") << pod;
  }
  EXPECT_EQ(StablePodName("web-api-3-n8m5t", /*is_indexed_job=*/true), "web-api");
  EXPECT_EQ(StablePodName("web-api-29123450-3-n8m5t", /*is_indexed_job=*/true), "web-api");
  EXPECT_EQ(StablePodName("fluent-bit-2-x2k4p"), "fluent-bit-2");
  EXPECT_EQ(StablePodName("redis-cache"), "redis-cache");
  EXPECT_EQ(StablePodName("postgresql-prdxqlz"), "postgresql-prdxqlz");
}

TEST(StablePodNameTest, ANameOfAnyLengthMakesOneWorkload) {
  const auto pod_of = [](const std::string& owner) { return (owner + "-").substr(0, 58) + "x2k4p"; };
  for (size_t size = 1; size <= 63; ++size) {
    const std::string name(size, 'a');
    EXPECT_EQ(StablePodName(pod_of(name)), name.substr(0, 58));
    for (const char* hash : {"-5c8d7f9b6d", "-68b9fc47d"})
      EXPECT_EQ(StablePodName(pod_of(name + hash)), name.substr(0, 58)) << pod_of(name + hash);
    // Kubernetes refuses a CronJob with a longer name.
    if (size > 52) continue;
    EXPECT_EQ(StablePodName(pod_of(name + "-30123450")), name) << size;
  }
}

}  // namespace
}  // namespace memd
