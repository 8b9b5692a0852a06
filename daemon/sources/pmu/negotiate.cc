#include "daemon/sources/pmu/negotiate.h"

#include <algorithm>
#include <cerrno>

#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"

namespace memd {
namespace {

// Whether asking for less might help.
bool IsAboutTheRequest(const absl::Status& status) {
  constexpr int kErrors[] = {EINVAL, EOPNOTSUPP, EACCES, EPERM, E2BIG};
  return std::ranges::count(kErrors, ErrnoOf(status)) > 0;
}

// The kernel wants one clock in a group, and one event that counts in guests would keep the PMU from them.
perf::Attr AsCompanionOf(const perf::Attr& sampled, perf::Attr attr) {
  attr.flags |= sampled.flags & (perf::flag::kUseClockId | perf::flag::kExcludeGuest);
  attr.clock_id = sampled.clock_id;
  return attr;
}

void AddLoss(const std::string& loss, std::vector<std::string>& losses) {
  if (!loss.empty() && std::ranges::count(losses, loss) == 0) losses.push_back(loss);
}

}  // namespace

absl::StatusOr<OpenEvent> Open(Opener& opener, const EventPlan& plan, uint32_t cpu) {
  OpenEvent open;
  perf::Attr attr = plan.attr;
  if (plan.leader) {
    perf::Attr head = AsCompanionOf(attr, *plan.leader);
    head.flags |= perf::flag::kDisabled;
    ASSIGN_OR_RETURN(open.leader, opener.OpenEvent(head, cpu, nullptr));
  } else {
    attr.flags |= perf::flag::kDisabled;
  }
  ASSIGN_OR_RETURN(open.event, opener.OpenEvent(attr, cpu, plan.leader ? &open.leader : nullptr));
  if (plan.all_loads) {
    ASSIGN_OR_RETURN(open.all_loads, opener.OpenEvent(AsCompanionOf(attr, *plan.all_loads), cpu, &open.head()));
  }
  return open;
}

absl::Status Negotiate(Opener& opener, uint32_t cpu, EventPlan& plan, std::vector<std::string>& losses) {
  std::vector<bool> applied(plan.fallbacks.size(), false);
  const auto reduced = [&] {
    EventPlan less{plan.name, plan.attr, plan.op, plan.leader};
    for (size_t i = 0; i < applied.size(); ++i) {
      if (applied[i]) plan.fallbacks[i].apply(less.attr);
    }
    return less;
  };
  const auto attempt = [&] { return Open(opener, reduced(), cpu).status(); };

  // The kernel does not say what it objects to. So give up everything, and win back one thing at a time.
  if (absl::Status whole = attempt(); !whole.ok()) {
    if (!IsAboutTheRequest(whole)) return whole;
    applied.flip();
    RETURN_IF_ERROR(attempt());
    for (size_t i = 0; i < applied.size(); ++i) {
      applied[i] = false;
      const absl::Status status = attempt();
      if (!status.ok() && !IsAboutTheRequest(status)) return status;
      applied[i] = !status.ok();
    }
  }
  // The counter of all loads comes last. A guest may have too few counters for it.
  EventPlan granted = reduced();
  granted.all_loads = plan.all_loads;
  if (const absl::Status status = plan.all_loads ? Open(opener, granted, cpu).status() : absl::OkStatus();
      !status.ok()) {
    if (!IsAboutTheRequest(status)) return status;
    granted.all_loads.reset();
    AddLoss("there is no counter for all loads, so loads are undercounted and do not compare with stores", losses);
  }
  for (size_t i = 0; i < applied.size(); ++i) {
    if (applied[i]) AddLoss(plan.fallbacks[i].loss, losses);
  }
  plan = std::move(granted);
  return absl::OkStatus();
}

}  // namespace memd
