// Several replaying daemons on loopback, with certificates.

#pragma once

#include <gmock/gmock.h>

#include <list>
#include <map>
#include <memory>
#include <string>

#include "test/fixtures/answers.h"
#include "test/fixtures/process.h"
#include "test/fixtures/simulation.h"

namespace memd::fixtures {

// "127.0.0.1:PORT", with a port that is free and that this process has not given out before.
std::string FreeAddress();

// Runs a program whose words have no spaces.
std::unique_ptr<Process> Spawn(const std::string& command);

// The sum of one column of a CSV report by the columns before `samples`.
Counts SumCsv(const std::string& text, const std::string& column = "samples");

class HostsTest : public ::testing::Test {
 protected:
  struct Host {
    std::string name;
    std::string directory;
    std::string flags;
    Simulation::Truth truth;
    std::string grpc = FreeAddress();
    std::string http = FreeAddress();
    std::unique_ptr<Process> process = {};

    std::string socket() const { return "unix:" + directory + "/memd.sock"; }
    void Start();
  };

  // Makes the authority "ca", and from it "host" and "client".
  HostsTest();

  // Writes NAME.pem and NAME.key: without `signer`, those of an authority.
  void Certify(const std::string& name, const std::string& signer = "", int days = 2) const;
  std::string TlsFlags(const std::string& name = "client", const std::string& authority = "ca") const;

  Host& AddHost(const Simulation& simulation, const std::string& flags = "--speed max");
  // Lists all hosts in a file, and returns the flags to ask them with.
  std::string AllTargets() const;
  // All hosts' samples by some of the truth's columns.
  Counts Truth(const std::vector<size_t>& columns) const;
  static Outcome Memctl(const std::string& arguments) { return Shell("client/memctl " + arguments); }

  const TempDir directory_;
  std::list<Host> hosts_;
};

}  // namespace memd::fixtures
