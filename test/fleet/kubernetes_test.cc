// The DaemonSet before a real API server, and the names that real controllers give their pods. No kubelet runs.

#include <map>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "daemon/discovery/cgroup_path.h"
#include "test/fleet/own_node.h"

namespace memd::fixtures {
namespace {

// The network is the test's own, so the usual ports are free.
class KubernetesTest : public OwnNodeTest {
 protected:
  void SetUp() override {
    EnterNode({"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"});
    if (!is_in_node_) return;
    Must("openssl ecparam -name prime256v1 -genkey -noout -out /run/accounts.key");
    WriteFile("/run/tokens", "test,admin,1,system:masters\n");
    WriteFile("/run/kubeconfig", R"({"apiVersion": "v1", "kind": "Config", "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}],
        "users": [{"name": "admin", "user": {"token": "test"}}]})");
    Start(
        "env ETCD_UNSUPPORTED_ARCH=arm64 etcd --data-dir /var/lib/etcd --listen-client-urls http://127.0.0.1:2379 "
        "--advertise-client-urls http://127.0.0.1:2379");
    const Process& api = Start(
        "kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
        "--endpoint-reconciler-type none --cert-dir /run/certificates --token-auth-file /run/tokens "
        "--disable-admission-plugins TaintNodesByCondition --service-cluster-ip-range 10.0.0.0/24 "
        "--service-account-issuer test "
        "--service-account-key-file /run/accounts.key --service-account-signing-key-file /run/accounts.key");
    ASSERT_TRUE(Eventually([] {
      return Shell("curl -sfk -H 'Authorization: Bearer test' --noproxy '*' https://127.0.0.1:6443/readyz").status == 0;
    })) << api.err();
    Start(
        "kube-controller-manager --kubeconfig /run/kubeconfig --secure-port 0 --leader-elect=false --controllers "
        "cronjob,daemonset,deployment,job,replicaset,serviceaccount,statefulset");
  }

  const Process& Start(const std::string& command) {
    return *servers_.emplace_back(std::make_unique<Process>(absl::StrSplit(command, ' ')));
  }
  static std::string Kubectl(const std::string& arguments) {
    return Must("kubectl --kubeconfig /run/kubeconfig --cache-dir /run/cache --warnings-as-errors " + arguments);
  }

  std::vector<std::unique_ptr<Process>> servers_;
};

// Its pods have the label `owner`, which is `name`. `spec` is what the kind needs beside its template.
std::string Controller(const std::string& kind, const std::string& name, const std::string& spec) {
  const bool is_batch = kind.ends_with("Job");
  std::string body = absl::Substitute(
      "{$0, template: {metadata: {labels: {owner: $1}}, spec: {restartPolicy: $2, containers: [{name: c, image: i}]}}}",
      is_batch ? spec : absl::Substitute("$0, selector: {matchLabels: {owner: $1}}", spec, name), name,
      is_batch ? "Never" : "Always");
  if (kind == "CronJob") body = absl::StrCat("{schedule: '* * * * *', jobTemplate: {spec: ", body, "}}");
  return absl::Substitute("---\napiVersion: $0/v1\nkind: $1\nmetadata: {name: $2}\nspec: $3\n",
                          is_batch ? "batch" : "apps", kind, name, body);
}

std::string NameOfSize(const std::string& start, size_t size) {
  return absl::StrCat(start, size, "-of-the-nightly-reconciliation-service-in-europe-north-one").substr(0, size - 1) +
         "a";
}

TEST_F(KubernetesTest, TheDaemonSetIsAcceptedAndEachControllersPodsAreOneWorkload) {
  std::string objects = "apiVersion: v1\nkind: Node\nmetadata: {name: node-1, labels: {kubernetes.io/os: linux}}\n";
  std::map<std::string, size_t> expected_pods = {{"memd", 1}};
  const auto add = [&](const std::string& kind, const std::string& name, const std::string& spec, size_t pods) {
    objects += Controller(kind, name, spec);
    expected_pods[name] = pods;
  };
  const std::string two_at_once = "completions: 2, parallelism: 2";
  for (const size_t size : {12, 46, 47, 48, 52, 56, 57, 58, 63})
    add("Deployment", NameOfSize("web", size), "replicas: 2", 2);
  for (const size_t size : {12, 48, 49, 52}) add("CronJob", NameOfSize("cron", size), two_at_once, 2);
  add("DaemonSet", "fluent-bit-2", "minReadySeconds: 0", 1);
  add("StatefulSet", "redis-7", "replicas: 2, podManagementPolicy: Parallel", 2);
  add("Job", "migrate-2", two_at_once, 2);
  add("Job", "train", two_at_once + ", completionMode: Indexed", 2);
  Kubectl("apply --validate=strict -f deploy/kubernetes/daemonset.yaml -f " + WriteFile("/run/objects.yaml", objects));
  // A CronJob that has missed a start makes up for it at once, so the test need not wait for the next minute.
  for (const size_t size : {12, 48, 49, 52}) {
    Kubectl(absl::Substitute(R"(patch cronjob $0 --subresource status -p '{"status": {"lastScheduleTime": "$1"}}')",
                             NameOfSize("cron", size),
                             absl::FormatTime("%FT%TZ", absl::Now() - absl::Minutes(2), absl::UTCTimeZone())));
  }

  std::map<std::string, std::vector<std::string>> pods;
  const auto all_are_there = [&] {
    pods.clear();
    const std::string lines = Kubectl(
        R"(get pods -o jsonpath='{range .items[*]}{.metadata.labels.owner}{.metadata.labels.app\.kubernetes\.io/name} )"
        R"({.metadata.name}{"\n"}{end}')");
    for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> owner_and_pod = absl::StrSplit(line, ' ');
      pods[owner_and_pod.first].push_back(owner_and_pod.second);
    }
    return std::ranges::all_of(expected_pods, [&](const auto& each) { return pods[each.first].size() >= each.second; });
  };
  ASSERT_TRUE(Eventually(all_are_there)) << servers_.back()->err() << testing::PrintToString(pods);
  for (const auto& [owner, names] : pods) {
    for (const std::string& pod : names)
      EXPECT_EQ(StablePodName(pod, /*is_indexed_job=*/owner == "train"), owner.substr(0, 58)) << pod;
  }
  // That is how memd tells an indexed Job.
  EXPECT_EQ(Kubectl("get pods -l owner=train -o jsonpath='{.items[*].spec.hostname}'"), "train-0 train-1");
}

}  // namespace
}  // namespace memd::fixtures
