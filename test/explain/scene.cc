#include "test/explain/scene.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_split.h"
#include "profile/schema/abilities.h"
#include "profile/storage/snapshot.h"
#include "profile/window/roles.h"
#include "profile/window/window_builder.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

constexpr absl::string_view kDefaults = "op=load workload=db pid=100 dso_daddr=[heap] data_kind=heap ";
// A timer sample stands for a millisecond, and any other for a thousand accesses or faults.
constexpr uint64_t kTimerPeriodNs = 1'000'000, kPeriod = 1000;

std::vector<Code> CodesOf(const std::string& text, TableBuilder& table) {
  const KeyList& keys = table.keys();
  std::vector<Code> codes;
  for (const Key* key : keys) codes.push_back(key->is_class() ? 0 : kUnknownCode);
  const std::string all = std::string(kDefaults) + text;
  for (const absl::string_view each : absl::StrSplit(all, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(each, absl::MaxSplits('=', 1));
    const Key* const key = KeyNamed(pair.first);
    codes.at(std::ranges::find(keys, key) - keys.begin()) =
        key->is_name() ? table.Intern(pair.second) : key->Parse(pair.second).value();
  }
  return codes;
}

}  // namespace

Scene::Scene(const std::string& source, const std::string& host) {
  source_.set_kind(source);
  source_.set_host(host);
  source_.set_simulated(true);
  source_.set_has_stacks(source == "timer");
  FillAbilities(source_);
}

Scene& Scene::Add(Samples samples) {
  samples_.push_back(std::move(samples));
  return *this;
}

Scene& Scene::SetCpus(const std::string& workload, double cpus) {
  (*ledger_.mutable_cpu_ns_by_workload())[workload] = absl::ToInt64Nanoseconds(absl::Seconds(cpus));
  return *this;
}

std::unique_ptr<Backend> Scene::Open() const {
  const auto source = std::make_shared<const v1::Source>(source_);
  const uint64_t period = source_.abilities().cost() == v1::Abilities::COST_CPU_TIME ? kTimerPeriodNs : kPeriod;
  const auto make = [&](const std::vector<const Samples*>& present) {
    Window window = Window::OfSecond(kMidnight);
    window.source = source;
    window.ledger = ledger_;
    KeyList keys = RoleNamed("detail").keys;
    keys.insert(keys.end(), {KeyNamed("stack"), KeyNamed("caller")});
    TableBuilder all(keys);
    for (const Samples* samples : present) {
      Measures sum;
      for (uint64_t i = 0; i < samples->per_second; ++i)
        sum += Measures::OfSample(period, samples->cycles == 0 ? kUnknown : samples->cycles);
      all.Add(CodesOf(samples->values, all), sum);
      window.ledger.set_decoded(window.ledger.decoded() + samples->per_second);
    }
    Table rows = all.Build();
    WindowBuilder tables(size_t{1} << 30, source_.abilities());
    for (const Role& role : Roles()) {
      if (role.kind == Role::Kind::kTotals || role.kind == Role::Kind::kStacks) tables.AddTotals(role, rows);
    }
    tables.AddDetail(rows);
    std::move(tables).Finish(window);
    return window;
  };
  std::map<std::vector<const Samples*>, Window> made;
  std::vector<WindowPtr> windows;
  for (int64_t second = 0; second < kSeconds; ++second) {
    std::vector<const Samples*> present;
    for (const Samples& each : samples_) {
      if (each.from_second <= second && second < each.until_second) present.push_back(&each);
    }
    if (!made.contains(present)) made.emplace(present, make(present));
    Window window = At(made.at(present), second);
    window.first_sequence = window.last_sequence = second + 1;
    windows.push_back(std::make_shared<const Window>(std::move(window)));
  }
  return NewWindowsBackend(std::move(windows), {.source = source_});
}

}  // namespace memd::fixtures
