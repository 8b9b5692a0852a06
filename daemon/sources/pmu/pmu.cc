#include "daemon/sources/pmu/pmu.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"

namespace memd {
namespace {

using perf::Attr;

constexpr absl::string_view kDevices = "/sys/bus/event_source/devices/";

constexpr std::pair<absl::string_view, uint64_t Attr::*> kWords[] = {{"config", &Attr::config},
                                                                     {"config1", &Attr::config1},
                                                                     {"config2", &Attr::config2},
                                                                     {"config3", &Attr::config3},
                                                                     {"config4", &Attr::config4}};

}  // namespace

std::vector<Pmu> Pmu::List(const Machine& machine, absl::string_view prefix) {
  std::vector<Pmu> pmus;
  for (std::string& name : machine.List(kDevices)) {
    if (absl::StartsWith(name, prefix)) pmus.push_back(Pmu(machine, std::move(name)));
  }
  return pmus;
}

std::string Pmu::PathOf(absl::string_view directory, absl::string_view file) const {
  return absl::StrCat(kDevices, name_, "/", directory, file);
}

std::vector<uint32_t> Pmu::Cpus() const {
  std::vector<uint32_t> cpus = machine_->OnlineCpus();
  for (const char* file : {"cpumask", "cpus"}) {
    if (!machine_->Exists(PathOf("", file))) continue;
    const std::vector<uint32_t> own = ParseCpuList(machine_->Read(PathOf("", file))).value_or(std::vector<uint32_t>());
    std::erase_if(cpus, [&](uint32_t cpu) { return !std::ranges::binary_search(own, cpu); });
  }
  return cpus;
}

bool Pmu::HasEvent(absl::string_view event) const { return machine_->Exists(PathOf("events/", event)); }

bool Pmu::HasFormat(absl::string_view field) const { return machine_->Exists(PathOf("format/", field)); }

std::optional<int64_t> Pmu::Capability(absl::string_view capability) const {
  return machine_->ReadNumber(PathOf("caps/", capability));
}

std::pair<uint64_t Attr::*, std::vector<uint32_t>> Pmu::Format(absl::string_view field) const {
  // "config:0-7,32-35", whose bits are written as CPUs are.
  const std::pair<std::string, std::string> format = absl::StrSplit(machine_->Read(PathOf("format/", field)), ':');
  std::vector<uint32_t> bits = ParseCpuList(format.second).value_or(std::vector<uint32_t>());
  std::ranges::sort(bits);
  for (const auto& [name, word] : kWords) {
    if (name == format.first && !bits.empty() && bits.back() < 64) return {word, bits};
  }
  return {&Attr::config, {}};
}

uint64_t Pmu::ConfigMask(absl::string_view field) const {
  const auto [word, bits] = Format(field);
  uint64_t mask = 0;
  for (const uint32_t bit : bits) mask |= Bit(static_cast<int>(bit));
  return word == &Attr::config ? mask : 0;
}

absl::Status Pmu::ApplyTerm(absl::string_view term, Attr& attr) const {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(term, '=');
  const auto& [field, text] = parts;
  uint64_t value = 1;
  if (!text.empty() &&
      !(absl::StartsWith(text, "0x") ? absl::SimpleHexAtoi(text, &value) : absl::SimpleAtoi(text, &value))) {
    return absl::FailedPreconditionError(absl::StrCat(name_, " has a term that is not understood: ", term));
  }
  const auto [word, bits] = Format(field);
  if (bits.empty())
    return absl::FailedPreconditionError(absl::StrCat(name_, " has no ", field, " on this processor and kernel"));
  if (value > LowBits(static_cast<int>(bits.size()))) {
    return absl::FailedPreconditionError(
        absl::StrCat(name_, " takes at most ", LowBits(static_cast<int>(bits.size())), " for ", field));
  }
  for (const uint32_t bit : bits) {
    attr.*word = (attr.*word & ~(uint64_t{1} << bit)) | (value & 1) << bit;
    value >>= 1;
  }
  return absl::OkStatus();
}

absl::StatusOr<Attr> Pmu::Encode(absl::string_view terms) const {
  Attr attr{.type = static_cast<uint32_t>(machine_->ReadNumber(PathOf("", "type")).value_or(-1))};
  for (const absl::string_view term : absl::StrSplit(terms, ',', absl::SkipEmpty())) {
    const std::string expanded = HasEvent(term) ? machine_->Read(PathOf("events/", term)) : std::string(term);
    for (const absl::string_view part : absl::StrSplit(expanded, ',', absl::SkipEmpty())) {
      RETURN_IF_ERROR(ApplyTerm(part, attr));
    }
  }
  return attr;
}

}  // namespace memd
