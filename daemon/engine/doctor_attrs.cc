#include "daemon/engine/doctor_attrs.h"

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

// With the kernel's names for the fields, leaving out those that are 0.
std::string TextOf(const perf::Attr& attr) {
  std::string text = absl::StrCat("type=", attr.type, " config=0x", absl::Hex(attr.config));
  const std::pair<const char*, uint64_t> masks[] = {
      {"config1", attr.config1},         {"config2", attr.config2},         {"config3", attr.config3},
      {"sample_type", attr.sample_type}, {"read_format", attr.read_format}, {"flags", attr.flags},
      {"regs_user", attr.regs_user},     {"regs_intr", attr.regs_intr}};
  const std::pair<const char*, uint64_t> numbers[] = {{"period", attr.period},
                                                      {"clockid", attr.clock_id},
                                                      {"stack_user", attr.stack_user_bytes},
                                                      {"watermark", attr.wakeup_bytes},
                                                      {"aux_watermark", attr.aux_wakeup_bytes}};
  for (const auto& [name, value] : masks) {
    if (value != 0) absl::StrAppend(&text, " ", name, "=0x", absl::Hex(value));
  }
  for (const auto& [name, value] : numbers) {
    if (value != 0) absl::StrAppend(&text, " ", name, "=", value);
  }
  return text;
}

}  // namespace

absl::StatusOr<Fd> AttrLog::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  absl::StatusOr<Fd> event = opener_.OpenEvent(attr, cpu, leader);
  const MutexLock lock(mutex_);
  Attempt& attempt = attempts_[{attr.type, attr.config, attr.Has(perf::flag::kContextSwitch)}];
  if (event.ok() || !attempt.status.ok()) attempt = {attr, leader != nullptr, event.status()};
  return event;
}

std::vector<Finding> AttrLog::Findings() const {
  const MutexLock lock(mutex_);
  std::vector<Finding> findings;
  for (const auto& [event, attempt] : attempts_) {
    findings.push_back({"attr", attempt.status.ok() ? Finding::Verdict::kOk : Finding::Verdict::kLimit,
                        absl::StrCat(TextOf(attempt.attr), attempt.is_in_group ? ", in a group" : "",
                                     attempt.status.ok() ? "" : ", refused by ", attempt.status.message())});
  }
  return findings;
}

}  // namespace memd
