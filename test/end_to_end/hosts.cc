#include "test/end_to_end/hosts.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/check.h"
#include "base/fd.h"
#include "client/backends/daemon_client.h"

namespace memd::fixtures {

std::string FreeAddress() {
  static auto& given = *new std::set<uint16_t>;
  while (true) {
    const Fd fd(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof(address);
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    CHECK(bind(fd.get(), generic, size) == 0 && getsockname(fd.get(), generic, &size) == 0);
    if (given.insert(address.sin_port).second) return absl::StrCat("127.0.0.1:", ntohs(address.sin_port));
  }
}

std::unique_ptr<Process> Spawn(const std::string& command) {
  return std::make_unique<Process>(absl::StrSplit(command, ' ', absl::SkipEmpty()));
}

Counts SumCsv(const std::string& text, const std::string& column) {
  Counts sums;
  std::vector<std::string> header;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    if (header.empty()) {
      header = cells;
      continue;
    }
    const auto keys = std::ranges::find(header, "samples") - header.begin();
    sums[absl::StrJoin(cells.begin(), cells.begin() + keys, ",")] +=
        std::stoull(cells.at(std::ranges::find(header, column) - header.begin()));
  }
  return sums;
}

void HostsTest::Host::Start() {
  process = Spawn(absl::Substitute("daemon/memd --run-dir $0 --replay $0/simulated.data --listen $1 --http $2 $3",
                                   directory, grpc, http, flags));
  ASSERT_TRUE(Eventually([&] { return DaemonClient(socket()).GetStatus().ok(); })) << process->err();
}

HostsTest::HostsTest() {
  Certify("ca");
  Certify("host", "ca");
  Certify("client", "ca");
}

void HostsTest::Certify(const std::string& name, const std::string& signer, int days) const {
  const std::string request = absl::Substitute(
      "cd $0 && openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key -subj /CN=$1 ",
      directory_.path(), name);
  const Outcome made =
      Shell(request + (signer.empty() ? absl::Substitute("-x509 -out $0.pem", name)
                                      : absl::Substitute(
                                            "-addext subjectAltName=DNS:$0,IP:127.0.0.1 | openssl x509 -req -CA $1.pem "
                                            "-CAkey $1.key -copy_extensions copy -days $2 -out $0.pem",
                                            name, signer, days)));
  ASSERT_EQ(made.status, 0) << made.err;
}

std::string HostsTest::TlsFlags(const std::string& name, const std::string& authority) const {
  return absl::Substitute(" --tls-cert $0/$1.pem --tls-key $0/$1.key --tls-ca $0/$2.pem ", directory_.path(), name,
                          authority);
}

HostsTest::Host& HostsTest::AddHost(const Simulation& simulation, const std::string& flags) {
  const std::string name = absl::StrCat("db-", hosts_.size() + 1);
  const std::string directory = directory_ / name;
  Host& host = hosts_.emplace_back(
      Host{name, directory, absl::StrCat("--host ", name, TlsFlags("host"), flags), simulation.WriteTo(directory)});
  host.Start();
  return host;
}

std::string HostsTest::AllTargets() const {
  std::string list;
  for (const Host& host : hosts_) list += host.grpc + "\n";
  return absl::StrCat(" --targets ", directory_.Write("targets", list), TlsFlags());
}

Counts HostsTest::Truth(const std::vector<size_t>& columns) const {
  Counts counts;
  for (const Host& host : hosts_) {
    for (const auto& [row, samples] : host.truth) {
      const std::vector<std::string> all = absl::StrSplit(row, ',');
      counts[absl::StrJoin(columns, ",", [&](std::string* out, size_t column) { *out += all[column]; })] += samples;
    }
  }
  return counts;
}

}  // namespace memd::fixtures
